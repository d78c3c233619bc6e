#include "judging.h"
#include "sources.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/subjects/sources.h"

namespace spmdcheck::cli {

ExitStatus check_command(const Invocation& invocation) {
  Console console;
  const std::vector<detail::Source> sources = sources_of(invocation.arguments, console.error_sink());
  const int64_t subjects = detail::vet_sources(sources, invocation.options, console.error_sink());
  if (console.had_errors()) return kBadInput;

  detail::MissingRules missing;
  return judge_and_report(
      invocation, console,
      {.sources = sources,
       .subjects = subjects,
       .policy = {invocation.arguments.empty() ? detail::shared_cases(subjects) : detail::kUsualRuleCases},
       .observe =
           [&](const Result& result) {
             if (invocation.missing) missing.add(result);
           },
       .conclude =
           [&](detail::Summary& summary) {
             if (invocation.missing) summary.missing = missing.find(invocation.options);
           }});
}

}  // namespace spmdcheck::cli
