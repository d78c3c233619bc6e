#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

void require_one_run(const std::vector<SavedReport>& shares) {
  const SavedReport& first = shares.front();
  std::vector<const SavedReport*> seen(first.summary.share.count);
  for (const SavedReport& each : shares) {
    const auto refuse = [&](const std::string& why) {
      throw InputError(printable(each.name) + ":1:1: " + why);
    };
    const Summary& own = each.summary;
    if (own.inputs == 0) refuse("this report was not made with --shard");
    if (own.inputs != first.summary.inputs || own.seed != first.summary.seed ||
        own.share.count != std::ssize(seen))
      refuse("its command, rules, flags or number of shards differ from those of " + printable(first.name));
    if (const SavedReport* other = std::exchange(seen[own.share.index], &each))
      refuse(fmt::format("this is shard {}, and so is {}", own.share.index + 1, printable(other->name)));
  }
  if (const auto gap = std::find(seen.begin(), seen.end(), nullptr); gap != seen.end())
    throw InputError(
        fmt::format("spmdcheck: shard {} of {} is missing", gap - seen.begin() + 1, seen.size()));
}

/// Several shares of a campaign may fuzz one target. `kept` has the results at one position.
void absorb(std::vector<Result>& kept, Result other) {
  if (kept.empty() || kept[0].verdict == Verdict::refuted) {
    const auto is_same = [&](const Result& each) { return is_same_fault(each, other); };
    if (kept.empty() || (other.verdict == Verdict::refuted && std::ranges::none_of(kept, is_same)))
      kept.push_back(std::move(other));
  } else if (kept[0].verdict == Verdict::holds && other.verdict == Verdict::holds) {
    kept[0].checks += other.checks;
    kept[0].coverage += other.coverage;
  } else if (other.verdict != Verdict::vacuous) {
    kept[0] = std::move(other);
  }
}

/// An entry that failed in any share is no longer listed by that one.
void keep_common(std::vector<Notice>& stale, const std::vector<Notice>& others) {
  std::vector<Notice> common;
  for (Notice notice : stale) {
    const auto same = std::ranges::find_if(others, [&](const Notice& n) { return n.line == notice.line; });
    if (same == others.end()) continue;
    notice.holds |= same->holds;
    common.push_back(std::move(notice));
  }
  stale = std::move(common);
}

}  // namespace

SavedReport merged(std::vector<SavedReport> shares) {
  require_one_run(shares);
  std::sort(shares.begin(), shares.end(), [](const SavedReport& a, const SavedReport& b) {
    return a.summary.share.index < b.summary.share.index;
  });
  SavedReport whole{
      "",
      {},
      {.kind = shares[0].summary.kind, .seed = shares[0].summary.seed, .stale = shares[0].summary.stale}};
  std::map<int64_t, std::vector<Result>> in_order;
  for (SavedReport& each : shares) {
    Summary& summary = whole.summary;
    summary.seconds = std::max(summary.seconds, each.summary.seconds);
    if (!summary.saved) summary.saved = each.summary.saved;
    keep_common(summary.stale, each.summary.stale);
    summary.fuzzed.insert(summary.fuzzed.end(), each.summary.fuzzed.begin(), each.summary.fuzzed.end());
    for (Result& result : each.results) {
      std::vector<Result>& kept = in_order[result.position];
      absorb(kept, std::move(result));
    }
  }
  for (auto& [position, kept] : in_order)
    std::move(kept.begin(), kept.end(), std::back_inserter(whole.results));
  return whole;
}

}  // namespace spmdcheck::detail
