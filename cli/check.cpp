#include "reporting.h"
#include "sources.h"
#include "spmdcheck/props/detail/infer/infer.h"
#include "spmdcheck/props/detail/run.h"

namespace spmdcheck::cli {

ExitStatus check_command(const Invocation& invocation) {
  Options options = invocation.options;
  options.save_in = kFailuresFolder;
  Console console;
  const std::vector<detail::Source> sources = sources_of(invocation.arguments, console.error_sink());
  const int64_t subjects = detail::vet_sources(sources, options, console.error_sink());
  if (console.had_errors()) return kBadInput;

  Reporting reporting(invocation, console);
  detail::MissingRules missing;
  detail::Pace pace(options, subjects, [&](double fraction) { console.show_progress(fraction); });
  detail::judge_sources(
      sources, options, pace,
      [&](const Result& result) {
        reporting.add(result);
        if (invocation.missing) missing.add(result);
      },
      {invocation.arguments.empty() ? detail::shared_cases(subjects) : detail::kUsualRuleCases});
  if (invocation.missing) reporting.summary().missing = missing.find(options);
  return reporting.finish(pace.elapsed());
}

}  // namespace spmdcheck::cli
