#include "commands.h"
#include "spmdcheck/props/infer/infer.h"

namespace spmdcheck::cli {

ExitStatus check_command(const Invocation& invocation) {
  Console console;
  const std::vector<Source> sources = sources_of(invocation.arguments, console.error_sink());
  const int64_t subjects = vet_sources(sources, invocation.options, console.error_sink());
  if (console.had_errors()) return kBadInput;

  MissingRules missing;
  return judge_and_report(
      invocation, console,
      {.kind = ReportKind::check,
       .sources = sources,
       .subjects = subjects,
       .policy = {invocation.arguments.empty() ? shared_cases(subjects) : kUsualRuleCases},
       .observe =
           [&](const Result& result) {
             if (invocation.missing) missing.add(result);
           },
       .conclude =
           [&](Summary& summary) {
             if (invocation.missing) summary.missing = missing.find(invocation.options);
           }});
}

}  // namespace spmdcheck::cli
