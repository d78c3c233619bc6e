#include <fmt/core.h>

#include "commands.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::cli {
namespace {

using Take = std::function<void(Result)>;

/// Each member judges into a report of its own, and the leader merges them.
void judge_in_group(MpiGroup& group, const Summary& own, const std::function<void(const Take&)>& judge,
                    const Take& take) {
  std::string json;
  const auto report = json_report([&](std::string_view part) { json += part; }, own.kind, own.seed);
  judge([&](const Result& result) { report->add(result); });
  report->finish(own);
  std::vector<SavedReport> parts;
  for (const std::string& text : group.gather(std::move(json)))
    parts.push_back(read_report(fmt::format("process {}", parts.size()), text));
  if (parts.empty()) return;
  for (Result& result : merged(std::move(parts)).results) take(std::move(result));
}

}  // namespace

uint64_t run_digest(const Invocation& invocation, std::string_view command, uint64_t inputs) {
  const ShapeBound bound = invocation.gate.bound.value_or(ShapeBound{0, 0});
  return 1 | fingerprint(fmt::format("{} {} {} {} {} {}", command, inputs, invocation.options.cases,
                                     name_of(invocation.options.split), bound.ndim, bound.size));
}

ExitStatus judge_and_report(const Invocation& invocation, Console& console, const Judging& judging) {
  MpiGroup group(!invocation.no_mpi);
  const auto kind = judging.kind;
  std::optional<Reporting> reporting;
  if (group.leads()) reporting.emplace(kind, invocation, console);
  Options options = invocation.options;
  options.jobs = group.thread_count(options.jobs);

  const Share shard = invocation.shard.value_or(Share{});
  const bool is_shared = invocation.shard || group.share().count > 1;
  ShareDealer dealer({shard, group.share()});
  const uint64_t digest =
      is_shared ? run_digest(invocation, name_of(kind), fingerprint_of(judging.sources)) : 0;
  TimeBudget budget(options, is_shared ? own_count(judging.sources, dealer) : judging.subjects,
                    [&](double fraction) { console.show_progress(fraction); });
  const auto judge = [&](const Take& take) {
    judge_sources(judging.sources, options, budget, take, judging.policy, is_shared ? &dealer : nullptr);
  };
  const Take report = [&](Result result) {
    if (!invocation.shard) result.position = -1;
    save_counterexample(result, invocation.gate.failures);
    if (judging.observe) judging.observe(result);
    if (reporting) reporting->add(result);
  };
  if (group.share().count == 1) {
    judge(report);
  } else {
    judge_in_group(group, {.kind = kind, .seed = options.seed, .share = group.share(), .inputs = digest},
                   judge, report);
  }
  group.finalize();
  if (!reporting) return kAllHold;
  reporting->summary().share = shard;
  reporting->summary().inputs = invocation.shard ? digest : 0;
  if (judging.conclude) judging.conclude(reporting->summary());
  return reporting->finish(budget.elapsed());
}

}  // namespace spmdcheck::cli
