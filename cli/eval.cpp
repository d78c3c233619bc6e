#include "commands.h"

namespace spmdcheck::cli {

ExitStatus eval_command(const Invocation& invocation) {
  Console console;
  const auto sources = Source::at_path(invocation.arguments.at(0).text, console.error_sink());
  if (console.had_errors()) return kBadInput;
  evaluate_sources(sources, invocation.options, console.error_sink(),
                   [&](const std::string& line) { console.write(line + "\n"); });
  return console.had_errors() ? kBadInput : kAllHold;
}

}  // namespace spmdcheck::cli
