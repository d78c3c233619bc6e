#include "spmdcheck/bench/dashboard/speed.h"

#include <map>

#include "spmdcheck/bench/dashboard/json_object.h"
#include "spmdcheck/bench/dashboard/withholding.h"
#include "spmdcheck/bench/timing/comparison.h"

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

JsonObject timing_json(const Timing& timing) {
  JsonObject json;
  json.text("workload", timing.workload)
      .text("op", timing.op)
      .text("implementation", timing.implementation)
      .flag("isBaseline", timing.is_baseline())
      .text("variant", timing.variant)
      .text("sweep", sweep_of(timing))
      .text("call", timing.call)
      .text("dtype", timing.dtype)
      .text("index", timing.index)
      .count("ranks", timing.ranks)
      .count("elements", timing.elements);
  if (!timing.error.empty())
    return json.text("error", timing.error).flag("withheld", timing.error == kWithheld);
  return json.count("bytes", timing.bytes)
      .count("sent", timing.bytes_communicated)
      .real("seconds", timing.median())
      .real("spread", timing.spread());
}

std::string run_json(const BenchRun* run) {
  return JsonObject()
      .text("date", run->date)
      .text("commit", run->commit)
      .text("build", run->build)
      .text("torch", run->torch)
      .real("copyRate", run->copy_rate)
      .json();
}

std::string history_json(const History& history) {
  std::map<std::pair<std::string, std::string>, size_t> latest;
  for (size_t i = 0; i < history.size(); ++i) {
    for (const Timing& timing : history[i]->timings) latest[{timing.workload, sweep_of(timing)}] = i;
  }
  std::vector<std::string> timings;
  for (size_t i = 0; i < history.size(); ++i) {
    const bool has_latest =
        std::any_of(latest.begin(), latest.end(), [&](const auto& at) { return at.second == i; });
    const Changes changes = has_latest ? changes_in(history, i) : Changes();
    for (const Timing& timing : history[i]->timings) {
      const bool is_latest = latest.at({timing.workload, sweep_of(timing)}) == i;
      if (!is_latest && timing.variant != "base") continue;
      JsonObject json = timing_json(timing);
      if (const auto found = changes.find(&timing); is_latest && found != changes.end()) {
        const auto& [against, pair] = found->second;
        json.text("change", name_of(pair.change))
            .real("before", pair.before->median())
            .count("against", static_cast<int64_t>(against));
      }
      timings.push_back(json.count("run", static_cast<int64_t>(i)).flag("isLatest", is_latest).json());
    }
  }
  return JsonObject()
      .text("machine", history[0]->machine)
      .text("backend", history[0]->backend)
      .count("threads", history[0]->threads)
      .raw("runs", json_list(history, run_json))
      .raw("timings", json_list(timings))
      .json();
}

}  // namespace

bool is_same_code(const BenchRun& a, const BenchRun& b) {
  return a.commit == b.commit && !a.commit.empty() && !a.commit.ends_with('+');
}

std::string speed_json(const std::vector<SavedRun>& runs) {
  std::vector<History> histories;
  for (const SavedRun& each : runs) {
    const auto alike = std::find_if(histories.begin(), histories.end(), [&](const History& history) {
      return setting_difference(*history[0], each.run).empty();
    });
    History& history = alike == histories.end() ? histories.emplace_back() : *alike;
    history.push_back(&each.run);
  }
  std::stable_sort(histories.begin(), histories.end(),
                   [](const History& a, const History& b) { return a.back()->date > b.back()->date; });
  return json_list(histories, history_json);
}

}  // namespace spmdcheck::detail
