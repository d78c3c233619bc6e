#include <map>

#include "spmdcheck/bench/dashboard/results.h"
#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

/// Runs that can be compared, the oldest first.
using History = std::vector<const BenchRun*>;

/// "base", "size", "ranks" and so on.
std::string sweep_of(const Timing& timing) { return timing.variant.substr(0, timing.variant.find(':')); }

/// For a timing: the run that it is compared with, and how that comes out.
using Changes = std::map<const Timing*, std::pair<size_t, Compared>>;

/// Against the last run of other code that has the call, so that running twice does not hide a change.
Changes changes_in(const History& history, size_t now) {
  Changes changes;
  for (size_t earlier = now; earlier-- > 0;) {
    if (is_same_code(*history[earlier], *history[now])) continue;
    for (const Compared& pair : compare_runs(*history[earlier], *history[now]))
      changes.try_emplace(pair.now, earlier, pair);
  }
  return changes;
}

Json timing_json(const Timing& timing) {
  Json json = Json::object();
  json.set_if_any("workload", timing.workload)
      .set_if_any("op", timing.op)
      .set_if_any("implementation", timing.implementation)
      .set_if_any("isBaseline", timing.is_baseline())
      .set_if_any("variant", timing.variant)
      .set_if_any("sweep", sweep_of(timing))
      .set_if_any("call", timing.call)
      .set_if_any("dtype", timing.dtype)
      .set_if_any("index", timing.index)
      .set("ranks", timing.ranks)
      .set("elements", timing.elements);
  if (!timing.error.empty())
    return json.set_if_any("error", timing.error).set_if_any("withheld", timing.error == kWithheld);
  return json.set("bytes", timing.bytes)
      .set("sent", timing.bytes_communicated)
      .set_if_any("seconds", Json::rounded(timing.median()))
      .set_if_any("spread", Json::rounded(timing.spread()));
}

Json context_json(const BenchRun* run) {
  return Json::object()
      .set_if_any("date", run->date)
      .set_if_any("commit", run->commit)
      .set_if_any("build", run->build)
      .set_if_any("torch", run->torch)
      .set_if_any("copyRate", Json::rounded(run->copy_rate));
}

Json history_json(const History& history) {
  std::map<std::pair<std::string, std::string>, size_t> latest;
  for (size_t i = 0; i < history.size(); ++i) {
    for (const Timing& timing : history[i]->timings) latest[{timing.workload, sweep_of(timing)}] = i;
  }
  Json timings = Json::list();
  for (size_t i = 0; i < history.size(); ++i) {
    const bool has_latest = std::ranges::any_of(latest, [&](const auto& at) { return at.second == i; });
    const Changes changes = has_latest ? changes_in(history, i) : Changes();
    for (const Timing& timing : history[i]->timings) {
      const bool is_latest = latest.at({timing.workload, sweep_of(timing)}) == i;
      if (!is_latest && timing.variant != "base") continue;
      Json json = timing_json(timing);
      if (const auto found = changes.find(&timing); is_latest && found != changes.end()) {
        const auto& [against, pair] = found->second;
        json.set_if_any("change", name_of(pair.change))
            .set_if_any("before", Json::rounded(pair.before->median()))
            .set("against", static_cast<int64_t>(against));
      }
      timings.push(json.set("run", static_cast<int64_t>(i)).set_if_any("isLatest", is_latest));
    }
  }
  return Json::object()
      .set_if_any("machine", history[0]->machine)
      .set_if_any("backend", history[0]->backend)
      .set("threads", history[0]->threads)
      .set("runs", Json::list(history, context_json))
      .set("timings", timings);
}

}  // namespace

bool is_same_code(const BenchRun& a, const BenchRun& b) {
  return a.commit == b.commit && !a.commit.empty() && !a.commit.ends_with('+');
}

Json speed_json(const std::vector<SavedRun>& runs) {
  std::vector<History> histories;
  for (const SavedRun& each : runs) {
    const auto alike = std::ranges::find_if(
        histories, [&](const History& history) { return setting_difference(*history[0], each.run).empty(); });
    History& history = alike == histories.end() ? histories.emplace_back() : *alike;
    history.push_back(&each.run);
  }
  std::stable_sort(histories.begin(), histories.end(),
                   [](const History& a, const History& b) { return a.back()->date > b.back()->date; });
  return Json::list(histories, history_json);
}

}  // namespace spmdcheck::detail
