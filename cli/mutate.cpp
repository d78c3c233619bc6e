#include "console.h"
#include "sources.h"
#include "spmdcheck/fuzz/mutate/mutation.h"

namespace spmdcheck::cli {

ExitStatus mutate_command(const Invocation& invocation) {
  const MutateFlags& flags = invocation.mutate;
  detail::KernelRequest request = kernel_request_of(invocation);
  if (flags.kernels && (!request.source.empty() || !invocation.arguments.empty()))
    throw InputError("spmdcheck: --kernels is for the built-in kernels, so give no rules and no --source");
  request.names = flags.kernels.value_or(std::vector<std::string>());

  Console console;
  const detail::TimeBudget clock(invocation.options, 1);
  detail::MutationSettings settings{invocation.options, flags.recheck,
                                    [&](double fraction) { console.show_progress(fraction); }};
  settings.options.seconds = 0;
  detail::Mutation mutation;
  if (flags.kernels || !request.source.empty()) {
    mutation = detail::mutate_kernels(request, settings);
  } else {
    std::vector<detail::Source> sources = sources_of(invocation.arguments, console.error_sink());
    if (std::erase_if(sources, [](const detail::Source& each) { return !each.holds_rules(); }) > 0 &&
        sources.empty())
      throw InputError("spmdcheck: mutate alters rules, and these are claims");
    for (const detail::Source& source : sources)
      source.read_rules(console.error_sink(), [](const detail::Rule&) {});
    if (console.had_errors()) return kBadInput;
    mutation = detail::mutate_rules(sources, settings);
  }
  console.write(invocation.json ? detail::mutation_json(mutation, invocation.options.seed, clock.elapsed())
                                : detail::mutation_text(mutation, invocation.options.seed, clock.elapsed()));
  return mutation.unsound.empty() && mutation.count(detail::Fate::missed) == 0 ? kAllHold : kNotAllHold;
}

}  // namespace spmdcheck::cli
