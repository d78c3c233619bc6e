#include "spmdcheck/fuzz/campaign/tallies.h"

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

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

Tallies::Tallies(const TargetList& target_list) : target_list_(target_list) {
  for (const TargetSpec& spec : target_list.targets) {
    const size_t subjects = spec.subjects.size();
    targets_.push_back({{std::vector<uint8_t>(subjects)}, std::vector<Checks>(subjects), {spec.name}});
  }
}

Result* Tallies::add(const SessionUpdate& update, double now) {
  Tally& tally = targets_[update.target];
  for (size_t i = 0; i < update.checks.size(); ++i) tally.checks[i].add(update.checks[i]);
  tally.fuzzed.runs += update.runs;
  tally.fuzzed.seconds += update.seconds;
  tally.fuzzed.peak_megabytes = std::max(tally.fuzzed.peak_megabytes, update.peak_megabytes);
  add_point(tally.fuzzed.features, now, update.features);
  if (update.cause.empty()) return nullptr;

  TargetState& state = tally.state;
  if (!update.ended_process && update.finding.excuse.empty()) state.causes.push_back(update.cause);
  for (const std::string& input : update.inputs) state.shunned.push_back(fingerprint(input));
  Result* result = update.finding.result.empty() ? nullptr : add_finding(update);
  tally.idle_incidents += result == nullptr ? 1 : 0;
  const bool cannot_draw = update.inputs.empty() && !update.finding.result.empty();
  const bool is_swamped =
      tally.found.size() >= kMostFindings && !has_verdicts(target_list_.targets[update.target].kind);
  if (cannot_draw || is_swamped || tally.idle_incidents >= kMostIdleIncidents)
    state.closed.assign(state.closed.size(), 1);
  return result;
}

Result* Tallies::add_finding(const SessionUpdate& update) {
  Tally& tally = targets_[update.target];
  const FuzzFinding& finding = update.finding;
  const bool closes = has_verdicts(target_list_.targets[update.target].kind);
  const auto is_same = [&](const Found& other) {
    return closes ? other.subject == finding.subject : other.cause == finding.cause;
  };
  if (std::ranges::any_of(tally.found, is_same)) return nullptr;
  if (closes) tally.state.closed[finding.subject] = 1;
  Result result = labelled(update.target, finding.subject, read_result(finding.result));
  result.checks = tally.checks[finding.subject].count + 1;
  return &tally.found.emplace_back(Found{finding.subject, finding.cause, std::move(result)}).result;
}

bool Tallies::has_finding(size_t target, const std::string& cause) const {
  // Each rule gets a verdict, even if the crash is its op's.
  const std::vector<Found>& found = targets_[target].found;
  return !has_verdicts(target_list_.targets[target].kind) &&
         std::ranges::any_of(found, [&](const Found& each) { return each.cause == cause; });
}

TargetState Tallies::fuzzing_state_of(size_t target) const {
  TargetState state = targets_[target].state;
  for (size_t i = 0; i < state.closed.size(); ++i)
    state.closed[i] |= target_list_.targets[target].subjects[i].is_fuzzed ? 0 : 1;
  return state;
}

CampaignStatus Tallies::totals() const {
  CampaignStatus status;
  for (const Tally& tally : targets_) {
    status.runs += tally.fuzzed.runs;
    status.features += tally.fuzzed.features.empty() ? 0 : tally.fuzzed.features.back().second;
    status.findings += std::ssize(tally.found);
  }
  return status;
}

Result Tallies::labelled(size_t target, size_t subject, Result result) const {
  const TargetSpec& spec = target_list_.targets[target];
  const TargetSubject& own = spec.subjects[subject];
  result.file = own.file;
  result.line = own.line;
  result.rule = own.shown;
  result.op = own.op;
  result.label = own.label;
  result.is_claim = spec.kind == TargetKind::claims;
  result.backend = spec.kind == TargetKind::kernel ? "emulator" : "";
  result.position = target_list_.positions[target][subject];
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
      result.coverage = tally.checks[subject].coverage;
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
