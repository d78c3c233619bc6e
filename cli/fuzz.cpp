#include <fmt/core.h>

#include "judging.h"
#include "reporting.h"
#include "sources.h"
#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/fuzz/detail/campaign.h"
#include "spmdcheck/kernels/detail/resources.h"
#include "spmdcheck/props/detail/run.h"

namespace spmdcheck::cli {
namespace {

using detail::printable;

detail::Roster roster_of(const Invocation& invocation, Console& console) {
  const Split split = invocation.options.split;
  const detail::KernelRequest request = kernel_request_of(invocation);
  detail::Roster roster;
  if (!request.source.empty()) {
    roster.add_kernels(request, split);
    return roster;
  }
  const std::vector<detail::Source> sources = sources_of(invocation.arguments, console.error_sink());
  detail::vet_sources(sources, invocation.options, console.error_sink());
  if (console.had_errors()) return roster;
  roster.add_sources(sources, split);
  if (!invocation.arguments.empty()) return roster;
  if (!detail::resource("emulator").empty()) roster.add_kernels({}, split);
  roster.add_own_code();
  return roster;
}

std::string status_text(const detail::CampaignStatus& status) {
  const auto seconds = static_cast<int64_t>(status.seconds);
  return fmt::format("{}:{:02}:{:02}  {}, {}, {}  {}{}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                     detail::counted(status.runs, "run"), detail::counted(status.features, "feature"),
                     detail::counted(status.findings, "finding"), status.is_ending ? "ending: " : "",
                     detail::join(status.busy));
}

/// Enough to act on, should the report never come.
std::string found_text(const Result& result) {
  const std::optional<Counterexample>& example = result.counterexample;
  const std::string message =
      example ? example->outcome.message.substr(0, example->outcome.message.find('\n')) : "";
  return printable(fmt::format("{}:{}: found: {}; ", result.file, result.line, result.rule)) +
         printable(example && !example->path.empty()
                       ? message + "; saved as " + example->path
                       : message + (example ? "; " : "") + detail::join(result.notes, "; "));
}

}  // namespace

ExitStatus fuzz_command(const Invocation& invocation) {
  const FuzzFlags& flags = invocation.fuzz;
  Console console;
  detail::Roster roster = roster_of(invocation, console);
  if (console.had_errors()) return kBadInput;
  roster.keep_matching(flags.only);
  const uint64_t digest = run_digest(invocation, "fuzz", roster.digest());
  const detail::Share shard = invocation.shard.value_or(detail::Share{});
  roster.keep_share(shard.index, shard.count);
  if (flags.list) {
    for (const detail::TargetSpec& target : roster.targets) console.write(target.name + "\n");
    return kAllHold;
  }

  detail::CampaignSettings settings{
      invocation.options, flags.corpus, detail::find_fuzzer(), invocation.plugins, {}};
  settings.options.save_in = invocation.gate.failures;
  settings.options.seed += shard.index;
  settings.limits.seconds = flags.hang_seconds.value_or(settings.limits.seconds);
  settings.limits.megabytes = flags.megabytes.value_or(settings.limits.megabytes);
  // Better to fail now than after the night.
  if (!invocation.junit.empty()) detail::junit_report(invocation.junit);
  detail::Team team(!invocation.no_mpi);
  const std::vector<std::string> digests = team.gather(std::to_string(digest));
  if (std::adjacent_find(digests.begin(), digests.end(), std::not_equal_to()) != digests.end())
    throw InputError("spmdcheck: the processes were not all given the same rules and flags");

  if (team.leads() && invocation.options.jobs == 0 && team.is_confined())
    warn(invocation,
         "mpirun has bound this process to fewer cores than its share; `--bind-to none` frees it");
  const detail::Pace clock(invocation.options, 1);
  const auto progress = [&](const detail::CampaignStatus& status) {
    if (team.leads()) console.show_status(status_text(status));
  };
  const auto found = [&](const Result& result) {
    if (team.leads()) console.tell(found_text(result));
  };
  const auto caution = [&](const std::string& message) { console.tell("spmdcheck: " + printable(message)); };
  detail::CampaignOutcome outcome = detail::run_campaign(roster, settings, team, {progress, found, caution});
  team.disband();
  if (!team.leads()) return kAllHold;

  // A full disk must not keep the report from standard output.
  Invocation printing = invocation;
  printing.junit.clear();
  Reporting reporting(printing, console);
  for (Result& result : outcome.results) {
    if (!invocation.shard) result.position = -1;
    reporting.add(result);
  }
  detail::Summary& summary = reporting.summary();
  summary.share = shard;
  summary.inputs = invocation.shard ? digest : 0;
  summary.fuzzed = std::move(outcome.fuzzed);
  const ExitStatus status = reporting.finish(clock.elapsed());
  if (!invocation.junit.empty()) {
    const auto junit = detail::junit_report(invocation.junit);
    for (const Result& result : outcome.results) junit->add(result);
    junit->finish(summary);
  }
  return outcome.broke_down ? kFault : status;
}

}  // namespace spmdcheck::cli
