#include "commands.h"

namespace spmdcheck::cli {

ExitStatus merge_command(const Invocation& invocation) {
  std::vector<SavedReport> shares;
  shares.reserve(invocation.arguments.size());
  for (const Argument& file : invocation.arguments)
    shares.push_back(read_report(file.text, read_document(file.text)));
  SavedReport whole = merged(std::move(shares));

  Invocation own = invocation;
  own.options.seed = whole.summary.seed;
  Console console;
  Reporting reporting(whole.summary.kind, own, console);
  reporting.summary() = whole.summary;
  for (Result& result : whole.results) {
    result.position = -1;
    // The shard may have saved it on another machine.
    save_counterexample(result, invocation.gate.failures);
    reporting.add(result);
  }
  return reporting.finish(whole.summary.seconds);
}

}  // namespace spmdcheck::cli
