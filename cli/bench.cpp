#include "commands.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::cli {

ExitStatus bench_command(const Invocation& invocation) {
  Options options = invocation.options;
  options.save_in = kFailuresFolder;
  Console console;
  const BenchOutcome outcome = run_bench(invocation.bench, options,
                                         {[&](const std::string& status) { console.show_status(status); },
                                          [&](const std::string& note) { console.tell(note); }});
  // First, so that a closed pipe cannot lose the run.
  const std::string path = add_to_history(outcome.run, invocation.bench.history);
  console.write(invocation.json ? bench_json(outcome) : bench_text(outcome, console.colour()));
  Console::flush();
  if (invocation.json && outcome.base) console.tell(comparison_text(outcome));
  console.tell("saved as " + printable(path));
  return outcome.is_bad() ? kNotAllHold : kAllHold;
}

}  // namespace spmdcheck::cli
