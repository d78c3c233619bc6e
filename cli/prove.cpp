#include "commands.h"

namespace spmdcheck::cli {

ExitStatus prove_command(const Invocation& invocation) {
  Console console;
  const std::vector<Source> sources = sources_of(invocation.arguments, console.error_sink());
  const int64_t subjects = vet_sources(sources, invocation.options, console.error_sink());
  if (console.had_errors()) return kBadInput;
  return judge_and_report(invocation, console,
                          {.kind = ReportKind::prove,
                           .sources = sources,
                           .subjects = subjects,
                           .policy = proof_policy(subjects)});
}

}  // namespace spmdcheck::cli
