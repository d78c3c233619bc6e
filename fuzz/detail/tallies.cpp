#include "spmdcheck/fuzz/detail/tallies.h"

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/saved_report.h"

namespace spmdcheck::detail {
namespace {

/// A target with more than this is too broken for further findings to be worth reading.
constexpr size_t kMostFindings = 8;
constexpr int kMostIdleIncidents = 100;
constexpr size_t kMostPoints = 100;

/// Whether its one counterexample is all there is to say about a subject.
bool has_verdicts(TargetKind kind) { return kind == TargetKind::rules || kind == TargetKind::claims; }

void add_point(std::vector<std::pair<double, int64_t>>& points, double now, int64_t features) {
  if (features <= (points.empty() ? 0 : points.back().second)) return;
  if (points.size() == kMostPoints) {
    for (size_t i = 0; i < kMostPoints / 2; ++i) points[i] = points[2 * i];
    points.resize(kMostPoints / 2);
  }
  points.emplace_back(now, features);
}

}  // namespace

Tallies::Tallies(const Roster& roster) : roster_(roster) {
  for (const TargetSpec& spec : roster.targets) {
    const size_t subjects = spec.subjects.size();
    targets_.push_back({{std::vector<uint8_t>(subjects)}, std::vector<Checks>(subjects), {spec.name}});
  }
}

Result* Tallies::add(const News& news, double now) {
  Tally& tally = targets_[news.target];
  for (size_t i = 0; i < news.checks.size(); ++i)
    tally.checks[i].add(news.checks[i].count, news.checks[i].coverage());
  tally.fuzzed.runs += news.runs;
  tally.fuzzed.seconds += news.seconds;
  tally.fuzzed.peak_megabytes = std::max(tally.fuzzed.peak_megabytes, news.peak_megabytes);
  add_point(tally.fuzzed.features, now, news.features);
  if (news.cause.empty()) return nullptr;

  Lore& lore = tally.lore;
  if (!news.ended_process && news.finding.excuse.empty()) lore.causes.push_back(news.cause);
  for (const std::string& input : news.inputs) lore.shunned.push_back(fingerprint(input));
  Result* result = news.finding.result.empty() ? nullptr : add_finding(news);
  tally.idle_incidents += result == nullptr ? 1 : 0;
  const bool cannot_draw = news.inputs.empty() && !news.finding.result.empty();
  const bool is_swamped =
      tally.found.size() >= kMostFindings && !has_verdicts(roster_.targets[news.target].kind);
  if (cannot_draw || is_swamped || tally.idle_incidents >= kMostIdleIncidents)
    lore.closed.assign(lore.closed.size(), 1);
  return result;
}

Result* Tallies::add_finding(const News& news) {
  Tally& tally = targets_[news.target];
  const FuzzFinding& finding = news.finding;
  const bool closes = has_verdicts(roster_.targets[news.target].kind);
  const auto is_same = [&](const Found& other) {
    return closes ? other.subject == finding.subject : other.cause == finding.cause;
  };
  if (std::any_of(tally.found.begin(), tally.found.end(), is_same)) return nullptr;
  if (closes) tally.lore.closed[finding.subject] = 1;
  Result result = labelled(news.target, finding.subject, read_result(finding.result));
  result.checks = tally.checks[finding.subject].count + 1;
  return &tally.found.emplace_back(Found{finding.subject, finding.cause, std::move(result)}).result;
}

bool Tallies::has_finding(size_t target, const std::string& cause) const {
  // Each rule gets a verdict, even if the crash is its op's.
  const std::vector<Found>& found = targets_[target].found;
  return !has_verdicts(roster_.targets[target].kind) &&
         std::any_of(found.begin(), found.end(), [&](const Found& each) { return each.cause == cause; });
}

Lore Tallies::fuzzing_lore_of(size_t target) const {
  Lore lore = targets_[target].lore;
  for (size_t i = 0; i < lore.closed.size(); ++i)
    lore.closed[i] |= roster_.targets[target].subjects[i].is_fuzzed ? 0 : 1;
  return lore;
}

int64_t Tallies::runs() const {
  int64_t total = 0;
  for (const Tally& tally : targets_) total += tally.fuzzed.runs;
  return total;
}

int64_t Tallies::features() const {
  int64_t total = 0;
  for (const Tally& tally : targets_)
    total += tally.fuzzed.features.empty() ? 0 : tally.fuzzed.features.back().second;
  return total;
}

int64_t Tallies::findings() const {
  int64_t total = 0;
  for (const Tally& tally : targets_) total += std::ssize(tally.found);
  return total;
}

Result Tallies::labelled(size_t target, size_t subject, Result result) const {
  const TargetSpec& spec = roster_.targets[target];
  const TargetSubject& own = spec.subjects[subject];
  result.file = own.file;
  result.line = own.line;
  result.rule = own.shown;
  result.op = own.op;
  result.label = own.label;
  result.is_claim = spec.kind == TargetKind::claims;
  result.backend = spec.kind == TargetKind::kernel ? "emulator" : "";
  result.position = roster_.positions[target][subject];
  return result;
}

std::vector<Result> Tallies::results() const {
  std::multimap<int64_t, Result> in_order;
  for (size_t target = 0; target < targets_.size(); ++target) {
    const Tally& tally = targets_[target];
    for (const Found& found : tally.found) in_order.emplace(found.result.position, found.result);
    for (size_t subject = 0; subject < tally.checks.size(); ++subject) {
      Result result = labelled(target, subject, {});
      if (in_order.contains(result.position)) continue;
      result.checks = tally.checks[subject].count;
      result.coverage = tally.checks[subject].coverage();
      const bool shares_blame = !tally.found.empty() && result.backend == "emulator";
      result.verdict = result.checks > 0 ? Verdict::holds : Verdict::vacuous;
      if (result.checks == 0) {
        result.notes.emplace_back(tally.fuzzed.runs > 0 ? "no case was found that could be checked"
                                                        : "the campaign ended before its turn");
      } else if (tally.fuzzed.seconds == 0) {
        result.notes.emplace_back("these are random cases; the fuzzer did not get to it");
      }
      if (shares_blame)
        result.notes.emplace_back("cases that fail as another finding of this kernel does are not counted");
      in_order.emplace(result.position, std::move(result));
    }
  }
  std::vector<Result> results;
  for (auto& [position, result] : in_order) results.push_back(std::move(result));
  return results;
}

std::vector<Fuzzed> Tallies::fuzzed(const Corpus& corpus) const {
  std::vector<Fuzzed> all;
  for (const Tally& tally : targets_)
    all.emplace_back(tally.fuzzed).corpus = corpus.size_of(tally.fuzzed.name);
  return all;
}

}  // namespace spmdcheck::detail
