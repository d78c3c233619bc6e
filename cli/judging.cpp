#include "judging.h"

#include <fmt/core.h>

#include "reporting.h"
#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/run.h"
#include "spmdcheck/props/detail/saved_report.h"
#include "spmdcheck/props/detail/team.h"

namespace spmdcheck::cli {
namespace {

using Take = std::function<void(Result)>;

/// Each member judges into a report of its own, and the leader merges them.
void judge_as_team(detail::Team& team, const detail::Summary& own,
                   const std::function<void(const Take&)>& judge, const Take& take) {
  std::string json;
  const auto report = detail::json_report([&](std::string_view part) { json += part; }, own.seed);
  judge([&](const Result& result) { report->add(result); });
  report->finish(own);
  std::vector<detail::SavedReport> parts;
  for (const std::string& text : team.gather(std::move(json)))
    parts.push_back(detail::read_report(fmt::format("process {}", parts.size()), text));
  if (parts.empty()) return;
  for (Result& result : detail::merged(std::move(parts)).results) take(std::move(result));
}

}  // namespace

uint64_t run_digest(const Invocation& invocation, std::string_view command, uint64_t inputs) {
  const ShapeBound bound = invocation.gate.bound.value_or(ShapeBound{0, 0});
  return 1 | detail::fingerprint(fmt::format("{} {} {} {} {} {}", command, inputs, invocation.options.cases,
                                             name_of(invocation.options.split), bound.ndim, bound.size));
}

ExitStatus judge_and_report(const Invocation& invocation, Console& console, const Judging& judging) {
  detail::Team team(!invocation.no_mpi);
  std::optional<Reporting> reporting;
  if (team.leads()) reporting.emplace(invocation, console);
  Options options = invocation.options;
  options.jobs = team.thread_count(options.jobs);

  const detail::Share shard = invocation.shard.value_or(detail::Share{});
  const bool is_shared = invocation.shard || team.share().count > 1;
  detail::ShareDealer dealer({shard, team.share()});
  const uint64_t digest = is_shared
                              ? run_digest(invocation, judging.rigour.gate != nullptr ? "gate" : "check",
                                           detail::fingerprint_of(judging.sources))
                              : 0;
  detail::Pace pace(options, is_shared ? detail::own_count(judging.sources, dealer) : judging.subjects,
                    [&](double fraction) { console.show_progress(fraction); });
  const auto judge = [&](const Take& take) {
    detail::judge_sources(judging.sources, options, pace, take, judging.rigour,
                          is_shared ? &dealer : nullptr);
  };
  const Take report = [&](Result result) {
    if (!invocation.shard) result.position = -1;
    detail::save_counterexample(result, invocation.gate.failures);
    judging.observe(result);
    if (reporting) reporting->add(result);
  };
  if (team.share().count == 1) {
    judge(report);
  } else {
    judge_as_team(team, {.seed = options.seed, .share = team.share(), .inputs = digest}, judge, report);
  }
  team.disband();
  if (!reporting) return kAllHold;
  reporting->summary().share = shard;
  reporting->summary().inputs = invocation.shard ? digest : 0;
  judging.conclude(reporting->summary());
  return reporting->finish(pace.elapsed());
}

}  // namespace spmdcheck::cli
