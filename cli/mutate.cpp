#include "spmdcheck/fuzz/mutate/mutate.h"
#include "commands.h"

namespace spmdcheck::cli {

ExitStatus mutate_command(const Invocation& invocation) {
  const MutateFlags& flags = invocation.mutate;
  KernelRequest request = kernel_request_of(invocation);
  if (flags.kernels && (!request.source.empty() || !invocation.arguments.empty()))
    throw InputError("spmdcheck: --kernels is for the built-in kernels, so give no rules and no --source");
  request.names = flags.kernels.value_or(std::vector<std::string>());

  Console console;
  const TimeBudget clock(invocation.options, 1);
  MutationSettings settings{invocation.options, flags.recheck,
                            [&](double fraction) { console.show_progress(fraction); }, flags.prove};
  settings.options.seconds = 0;
  Mutation mutation;
  if (flags.kernels || !request.source.empty()) {
    mutation = mutate_kernels(request, settings);
  } else {
    std::vector<Source> sources = sources_of(invocation.arguments, console.error_sink());
    if (std::erase_if(sources, [](const Source& each) { return !each.holds_rules(); }) > 0 && sources.empty())
      throw InputError("spmdcheck: mutate alters rules, and these are claims");
    for (const Source& source : sources) source.read_rules(console.error_sink(), [](const Rule&) {});
    if (console.had_errors()) return kBadInput;
    mutation = mutate_rules(sources, settings);
  }
  console.write(invocation.json ? mutation_json(mutation, invocation.options.seed, clock.elapsed())
                                : mutation_text(mutation, invocation.options.seed, clock.elapsed()));
  return mutation.unsound.empty() && mutation.count(Fate::missed) == 0 ? kAllHold : kNotAllHold;
}

}  // namespace spmdcheck::cli
