#include "reporting.h"
#include "spmdcheck/kernels/source/compile.h"
#include "spmdcheck/props/report/saved_report.h"
#include "spmdcheck/props/subjects/sources.h"

namespace spmdcheck::cli {

ExitStatus merge_command(const Invocation& invocation) {
  std::vector<detail::SavedReport> shares;
  shares.reserve(invocation.arguments.size());
  for (const Argument& file : invocation.arguments)
    shares.push_back(detail::read_report(file.text, detail::read_source(file.text).text));
  detail::SavedReport whole = detail::merged(std::move(shares));

  Invocation own = invocation;
  own.options.seed = whole.summary.seed;
  Console console;
  Reporting reporting(whole.summary.kind, own, console);
  reporting.summary() = whole.summary;
  for (Result& result : whole.results) {
    result.position = -1;
    // The shard may have saved it on another machine.
    detail::save_counterexample(result, invocation.gate.failures);
    reporting.add(result);
  }
  return reporting.finish(whole.summary.seconds);
}

}  // namespace spmdcheck::cli
