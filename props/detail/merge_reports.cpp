#include <fmt/core.h>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/saved_report.h"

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

std::optional<Status> status_of(const Result& result) {
  return result.counterexample ? std::optional(result.counterexample->outcome.status) : std::nullopt;
}

/// Several shares of a campaign may fuzz one target. False if both results are worth keeping.
bool absorb(Result& kept, Result& other) {
  if (kept.position != other.position) return false;
  if (kept.verdict == Verdict::refuted)
    return other.verdict != Verdict::refuted || kept.backend.empty() || status_of(kept) == status_of(other);
  if (kept.verdict == Verdict::holds && other.verdict == Verdict::holds) {
    kept.checks += other.checks;
    kept.coverage += other.coverage;
  } else if (other.verdict != Verdict::vacuous) {
    kept = std::move(other);
  }
  return true;
}

/// An entry that failed in any share is no longer listed by that one.
void keep_common(std::vector<Notice>& stale, const std::vector<Notice>& others) {
  std::vector<Notice> common;
  for (Notice notice : stale) {
    const auto same =
        std::find_if(others.begin(), others.end(), [&](const Notice& n) { return n.line == notice.line; });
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
  SavedReport whole{"", {}, {.seed = shares[0].summary.seed, .stale = shares[0].summary.stale}};
  std::multimap<int64_t, Result*> in_order;
  for (SavedReport& each : shares) {
    Summary& summary = whole.summary;
    summary.seconds = std::max(summary.seconds, each.summary.seconds);
    keep_common(summary.stale, each.summary.stale);
    summary.fuzzed.insert(summary.fuzzed.end(), each.summary.fuzzed.begin(), each.summary.fuzzed.end());
    for (Result& result : each.results) in_order.emplace(result.position, &result);
  }
  for (const auto& [position, result] : in_order) {
    if (whole.results.empty() || !absorb(whole.results.back(), *result))
      whole.results.push_back(std::move(*result));
  }
  return whole;
}

}  // namespace spmdcheck::detail
