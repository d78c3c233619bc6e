#include "spmdcheck/props/subjects/rules.h"

#include <fmt/core.h>

#include <memory>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/compare/execution.h"
#include "spmdcheck/props/compare/overflow.h"
#include "spmdcheck/props/gate/gate.h"
#include "spmdcheck/props/generate/recipe.h"
#include "spmdcheck/props/generate/unreached.h"
#include "spmdcheck/props/search/trials.h"
#include "spmdcheck/props/shrink/shrink.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kFewestCases = 100;
/// One case in this many is on a mesh of several axes.
constexpr int64_t kCombinedEvery = 5;
constexpr double kCombinedWeight = 1.0 / kCombinedEvery;

enum Stream : uint8_t { kScouting, kAlone, kCombined, kShrinking, kEnumerated, kKinds };

using Partners = std::vector<const Rule*>;

/// The ranks for case `number` on one axis, if it is one of those that try a wide axis; or else 0. The first
/// come early, so that a rule with few cases gets them too.
int wide_ranks(int64_t number, Rng& rng) {
  // A negative entry stands for any number from a quarter of that up to it.
  constexpr std::array kWide = {16, 1024, -40, 64, 32, -1024, 128, -40, 256, 16, -160, 512, 32, -40, 64, 16};
  constexpr int64_t kSoon = 5;
  constexpr int64_t kLater = 50;
  const int64_t period = number < kSoon * std::ssize(kWide) ? kSoon : kLater;
  if (number % period != kSoon - 1) return 0;
  const int ranks = kWide[number / period % kWide.size()];
  return ranks > 0 ? ranks : static_cast<int>(rng.between(-ranks / 4 - 1, -ranks));
}

/// One rule on its way to a verdict.
class Subject {
 public:
  Subject(const Rule& rule, const Options& options, const CheckPolicy& policy)
      : rule_(rule),
        gate_(policy.gate),
        every_kind_(policy.every_kind),
        shrinks_(policy.shrink),
        no_overflow_(policy.no_overflow),
        seed_(options.seed),
        sampler_(rule, options.split, derive_seed(seed_, kScouting)),
        cases_(case_count(options, policy.cases, kFewestCases, work())) {}

  /// What a gate does before the random cases.
  void open_gate() {
    if (gate_ == nullptr) return;
    StageResult saved = replay_saved(rule_, gate_->saved());
    replayed_files_ = std::move(saved.files);
    replayed_ = absorb(std::move(saved));
    shrinks_ &= !failure_ && sampler_.has_leads();
    if (!failure_)
      enumerated_ = absorb(exhaust(sampler_, gate_->calls_of(*rule_.op), derive_seed(seed_, kEnumerated)));
  }

  /// And after them.
  void close_gate() {
    if (every_kind_ && holds()) absorb(reach_kinds(sampler_, tally_.coverage, derive_seed(seed_, kKinds)));
  }

  const Rule& rule() const { return rule_; }
  bool standing() const { return sampler_.has_leads() && !failure_; }
  bool holds() const { return standing() && !tally_.too_few(); }
  bool has_combined_cases() const { return cases_ >= kCombinedEvery; }

  /// Alone if there are no partners.
  Trial trial(const Partners& partners, double weight) const {
    const int64_t combined = cases_ / kCombinedEvery;
    return {partners.empty() ? cases_ - combined : combined, std::clamp<int64_t>(200'000 / work(), 4, 50),
            weight, [this, partners](int64_t begin, int64_t end, Tally& tally) {
              for (int64_t i = begin; i < end && tally.count(i, run(partners, i, &tally.coverage).outcome);)
                ++i;
            }};
  }

  /// Case `number` of a trial. The attempt holds its case only if it failed.
  Attempt run(const Partners& partners, int64_t number, Coverage* coverage = nullptr) const {
    constexpr int kRedraws = 30;
    Rng rng(derive_seed(derive_seed(seed_, partners.empty() ? kAlone : kCombined), number));
    const int wide = partners.empty() ? wide_ranks(number, rng) : 0;
    for (int i = 0;; ++i) {
      auto [space, structure] = wide > 0 ? std::pair(sampler_.space(), sampler_.find_on(wide, rng))
                                         : sampler_.find_with(partners, rng);
      ValueGenerator generator(to_claim(space, structure));
      const uint64_t seed = i % 3 == 2 ? seed_of(Emphasis::units, rng.next()) : rng.next();
      Outcome outcome = try_case(generator.fill(seed), /*generated=*/true);
      if (outcome.status == Status::passed && no_overflow_)
        outcome = overflow_of_ordinary_terms(generator.current()).value_or(outcome);
      if (outcome.failed())
        return {space, std::move(structure), generator.current(), std::move(outcome), seed};
      if (outcome.status == Status::skipped && i < kRedraws) continue;
      if (outcome.status == Status::passed && coverage != nullptr) generator.count(*coverage);
      return {space, {}, {}, std::move(outcome)};
    }
  }

  void pass(const Tally& tally) { tally_ += tally; }
  void refute(Attempt failure, int64_t after) {
    if (failure_) return;
    failure_ = std::move(failure);
    tally_.passed += after;
  }

  Result result() const {
    Result result;
    result.line = rule_.line;
    result.rule = rule_.text;
    result.op = rule_.op->name;
    result.checks = tally_.passed;
    result.notes = gate_notes_;
    result.replayed = replayed_;
    result.replayed_files = replayed_files_;
    if (failure_) {
      result.verdict = Verdict::refuted;
      result.counterexample = counterexample_of(
          shrinks_ ? shrink(*failure_, sampler_, derive_seed(seed_, kShrinking)) : *failure_, result.notes);
      return result;
    }
    for (std::string& note : unreached_notes(sampler_)) result.notes.push_back(std::move(note));
    if (sampler_.has_leads() && !holds())
      result.notes.push_back("too few cases could be checked; in the first, " + run({}, 0).outcome.message);
    if (!holds() || (every_kind_ && !result.notes.empty())) return result;
    result.verdict = Verdict::holds;
    result.coverage = tally_.coverage;
    result.enumerated = enumerated_;
    if (gate_ != nullptr) result.bounds = gate_->calls_of(*rule_.op).bounds;
    return result;
  }

 private:
  /// Returns the number of cases.
  int64_t absorb(StageResult finding) {
    tally_ += finding.tally;
    failure_ = std::move(finding.failure);
    gate_notes_ = std::move(finding.notes);
    return finding.tally.passed;
  }

  /// Of one case, in elements. StageResult it takes about ten tries of the guard.
  int64_t work() const { return sampler_.mean_footprint() + 10 * rule_.terms; }

  const Rule& rule_;
  const Gate* gate_;
  bool every_kind_;
  bool shrinks_;
  bool no_overflow_;
  uint64_t seed_;
  GuardSampler sampler_;
  int64_t cases_;
  Tally tally_;
  std::optional<Attempt> failure_;
  int64_t replayed_ = 0;
  std::vector<std::string> replayed_files_;
  int64_t enumerated_ = 0;
  std::vector<std::string> gate_notes_;
};

using Subjects = std::vector<std::unique_ptr<Subject>>;

Partners partners_of(const Subject& subject, const Subjects& all) {
  Partners partners;
  for (const auto& other : all) {
    if (other->holds() && other->rule().op == subject.rule().op) partners.push_back(&other->rule());
  }
  return partners;
}

/// Runs a trial of each of `entrants`, and returns those whose trial was cut short by another rule's fault.
std::vector<Subject*> run_round(const std::vector<Subject*>& entrants, const Subjects& all, bool combined,
                                double weight, int threads, TimeBudget& budget) {
  std::vector<Partners> partners;
  std::vector<Trial> trials;
  for (const Subject* subject : entrants) {
    partners.push_back(combined ? partners_of(*subject, all) : Partners{});
    trials.push_back(subject->trial(partners.back(), weight));
  }
  run_trials(trials, threads, budget);

  std::vector<Subject*> cut_short;
  for (size_t i = 0; i < entrants.size(); ++i) {
    const std::optional<int64_t> number = trials[i].tally.failure;
    if (!number) {
      entrants[i]->pass(trials[i].tally);
      continue;
    }
    Attempt failure = entrants[i]->run(partners[i], *number);
    if (!failure.outcome.failed()) throw std::logic_error(not_repeatable(*entrants[i]->rule().op));
    failure = blame(std::move(failure));
    Subject& guilty = *all[&failure.space.own() - &all[0]->rule()];
    guilty.refute(std::move(failure), &guilty == entrants[i] ? *number + 1 : 1);
    cut_short.push_back(entrants[i]);
  }
  std::erase_if(cut_short, [](const Subject* subject) { return !subject->standing(); });
  return cut_short;
}

std::vector<Subject*> select(const Subjects& all, bool (*wanted)(const Subject&), double weight,
                             TimeBudget& budget) {
  std::vector<Subject*> selected;
  for (const auto& subject : all) {
    if (wanted(*subject)) selected.push_back(subject.get());
  }
  budget.skip(weight * static_cast<double>(all.size() - selected.size()));
  return selected;
}

}  // namespace

Counterexample counterexample_of(Attempt shrunk, std::vector<std::string>& notes) {
  const Rule& rule = shrunk.space.own();
  const AxisRules& axes = shrunk.structure.axes;
  std::vector<std::string> variables;
  if (rule.uses_d) variables.push_back(fmt::format("d = {}", axes.back().d));
  if (rule.uses_e) variables.push_back(fmt::format("e = {}", axes.back().e));
  for (int axis = 0; axis + 1 < axes.size(); ++axis) {
    notes.push_back(fmt::format("it fails on axis {}, on the pieces that line {} leaves on axis {}",
                                axes.size() - 1, axes[axis].rule->line, axis));
  }
  for (size_t o = 0; o < rule.outputs.size(); ++o) {
    const auto& dim = rule.outputs[o].dim;
    if (!dim || shrunk.instance.outputs[o].back().dim() != kMaxDims) continue;
    notes.push_back(
        fmt::format("S({}) stands for S({}), which is no dim here; only a literal counts from the end",
                    kMaxDims, dim->text()));
  }
  shrunk.instance.label = rule.text;
  std::optional<Claim> recipe =
      recipe_for(shrunk.instance, without_values(shrunk.instance), shrunk.value_seed);
  return {.shrunk = std::move(shrunk.instance),
          .outcome = std::move(shrunk.outcome),
          .variables = join(variables),
          .recipe = std::move(recipe)};
}

std::vector<Result> judge_rules(std::span<const Rule> rules, const Options& options, TimeBudget& budget,
                                const CheckPolicy& policy) {
  const int threads = thread_count(options.jobs);
  if (policy.gate != nullptr) policy.gate->prepare(rules, threads);
  Subjects all(rules.size());
  parallel_for(rules.size(), threads, [&](size_t i) {
    all[i] = std::make_unique<Subject>(rules[i], options, policy);
    all[i]->open_gate();
  });

  const double alone_weight = 1 - kCombinedWeight;
  run_round(select(
                all, [](const Subject& s) { return s.standing(); }, alone_weight, budget),
            all, false, alone_weight, threads, budget);
  std::vector<Subject*> entrants = select(
      all, [](const Subject& s) { return s.holds() && s.has_combined_cases(); }, kCombinedWeight, budget);
  for (double weight = kCombinedWeight; !entrants.empty(); weight = 0)
    entrants = run_round(entrants, all, true, weight, threads, budget);

  std::vector<Result> results(rules.size());
  parallel_for(rules.size(), threads, [&](size_t i) {
    all[i]->close_gate();
    results[i] = all[i]->result();
  });
  return results;
}

}  // namespace spmdcheck::detail
