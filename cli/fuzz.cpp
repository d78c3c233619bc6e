#include <fmt/core.h>

#include "commands.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/campaign/campaign.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::cli {
namespace {

TargetList targets_of(const Invocation& invocation, Console& console) {
  const Split split = invocation.options.split;
  const KernelRequest request = kernel_request_of(invocation);
  TargetList target_list;
  if (!request.source.empty()) {
    target_list.add_kernels(request, split);
    return target_list;
  }
  const std::vector<Source> sources = sources_of(invocation.arguments, console.error_sink());
  vet_sources(sources, invocation.options, console.error_sink());
  if (console.had_errors()) return target_list;
  target_list.add_sources(sources, split);
  if (!invocation.arguments.empty()) return target_list;
  if (!resource("emulator").empty() && find_nvcc()) target_list.add_kernels({}, split);
  target_list.add_own_code();
  return target_list;
}

std::string status_text(const CampaignStatus& status) {
  const auto seconds = static_cast<int64_t>(status.seconds);
  return fmt::format("{}:{:02}:{:02}  {}, {}, {}  {}{}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                     counted(status.runs, "run"), counted(status.features, "feature"),
                     counted(status.findings, "finding"), status.is_ending ? "ending: " : "",
                     join(status.busy));
}

/// Enough to act on, should the report never come.
std::string found_text(const Result& result) {
  const std::optional<Counterexample>& example = result.counterexample;
  const std::string message =
      example ? example->outcome.message.substr(0, example->outcome.message.find('\n')) : "";
  return printable(fmt::format("{}:{}: found: {}; ", result.file, result.line, result.rule)) +
         printable(example && !example->path.empty()
                       ? message + "; saved as " + example->path
                       : message + (example ? "; " : "") + join(result.notes, "; "));
}

}  // namespace

ExitStatus fuzz_command(const Invocation& invocation) {
  const FuzzFlags& flags = invocation.fuzz;
  Console console;
  TargetList target_list = targets_of(invocation, console);
  if (console.had_errors()) return kBadInput;
  target_list.keep_matching(flags.only);
  const uint64_t digest = run_digest(invocation, "fuzz", target_list.digest());
  const Share shard = invocation.shard.value_or(Share{});
  target_list.keep_share(shard.index, shard.count);
  if (flags.list) {
    for (const TargetSpec& target : target_list.targets) console.write(target.name + "\n");
    return kAllHold;
  }

  CampaignSettings settings{invocation.options, flags.corpus, find_fuzzer(), invocation.plugins, {}};
  settings.options.save_in = invocation.gate.failures;
  settings.options.seed += shard.index;
  settings.limits.seconds = flags.hang_seconds.value_or(settings.limits.seconds);
  settings.limits.megabytes = flags.megabytes.value_or(settings.limits.megabytes);
  // Better to fail now than after the night.
  if (!invocation.junit.empty()) junit_report(invocation.junit, ReportKind::fuzz);
  MpiGroup group(!invocation.no_mpi);
  const std::vector<std::string> digests = group.gather(std::to_string(digest));
  if (std::adjacent_find(digests.begin(), digests.end(), std::not_equal_to()) != digests.end())
    throw InputError("spmdcheck: the processes were not all given the same rules and flags");

  if (group.leads() && invocation.options.jobs == 0 && group.is_confined())
    warn(invocation,
         "mpirun has bound this process to fewer cores than its share; `--bind-to none` frees it");
  const TimeBudget clock(invocation.options, 1);
  const auto progress = [&](const CampaignStatus& status) {
    if (group.leads()) console.show_status(status_text(status));
  };
  const auto found = [&](const Result& result) {
    if (group.leads()) console.tell(found_text(result));
  };
  const auto caution = [&](const std::string& message) { console.tell("spmdcheck: " + printable(message)); };
  CampaignOutcome outcome = run_campaign(target_list, settings, group, {progress, found, caution});
  group.finalize();
  if (!group.leads()) return kAllHold;

  // A full disk must not keep the report from standard output.
  Invocation printing = invocation;
  printing.junit.clear();
  Reporting reporting(ReportKind::fuzz, printing, console);
  for (Result& result : outcome.results) {
    if (!invocation.shard) result.position = -1;
    reporting.add(result);
  }
  Summary& summary = reporting.summary();
  summary.share = shard;
  summary.inputs = invocation.shard ? digest : 0;
  summary.fuzzed = std::move(outcome.fuzzed);
  const ExitStatus status = reporting.finish(clock.elapsed());
  if (!invocation.junit.empty()) {
    const auto junit = junit_report(invocation.junit, ReportKind::fuzz);
    for (const Result& result : outcome.results) junit->add(result);
    junit->finish(summary);
  }
  return outcome.broke_down ? kFault : status;
}

}  // namespace spmdcheck::cli
