#include <fmt/core.h>

#include <memory>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/gate/gate.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"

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

/// A rule is tried alone on one axis. If it holds, it is then tried on several, with the other rules for its
/// op.
class RuleSubject final : public Subject {
 public:
  /// `peers` will be all the rules that are judged together, this one among them.
  RuleSubject(const Rule& rule, const Options& options, const CheckPolicy& policy,
              const std::vector<RuleSubject*>& peers, TimeBudget& budget)
      : rule_(rule),
        peers_(peers),
        budget_(budget),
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

  std::optional<Trial> next_trial() override {
    const int round = rounds_++;
    // A later round only repeats a trial that another rule's fault cut short.
    const double weight = round == 0 ? 1 - kCombinedWeight : round == 1 ? kCombinedWeight : 0;
    const bool runs =
        round == 1 ? holds() && cases_ >= kCombinedEvery : standing() && (round == 0 || was_cut_short_);
    if (!runs) {
      budget_.skip(std::exchange(weight_left_, 0));
      return std::nullopt;
    }
    weight_left_ = round == 0 ? kCombinedWeight : 0;
    partners_.clear();
    for (const RuleSubject* peer : peers_) {
      if (round > 0 && peer->holds() && peer->rule_.op == rule_.op) partners_.push_back(&peer->rule_);
    }
    const int64_t combined = cases_ / kCombinedEvery;
    return Trial{round == 0 ? cases_ - combined : combined, std::clamp<int64_t>(200'000 / work(), 4, 50),
                 weight, [this](int64_t begin, int64_t end, Tally& tally) {
                   for (int64_t i = begin;
                        i < end && tally.count(i, run(partners_, i, &tally.coverage).outcome);)
                     ++i;
                 }};
  }

  void learn(const Tally& tally) override {
    was_cut_short_ = tally.failure.has_value();
    if (!tally.failure) {
      tally_ += tally;
      return;
    }
    Attempt failure = run(partners_, *tally.failure);
    if (!failure.outcome.failed()) throw std::logic_error(not_repeatable(*rule_.op));
    failure = blame(std::move(failure));
    RuleSubject& guilty = *peers_[&failure.space.own() - &peers_[0]->rule_];
    if (guilty.failure_) return;
    guilty.failure_ = std::move(failure);
    guilty.tally_.passed += &guilty == this ? *tally.failure + 1 : 1;
  }

  Result result() override {
    if (every_kind_ && holds()) absorb(reach_kinds(sampler_, tally_.coverage, derive_seed(seed_, kKinds)));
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
    result.coverage = tally_.coverage;
    result.is_out_of_reach = !sampler_.has_leads() || (holds() && !result.notes.empty());
    if (!holds() || (every_kind_ && !result.notes.empty())) return result;
    result.verdict = Verdict::holds;
    result.enumerated = enumerated_;
    if (gate_ != nullptr) result.bounds = gate_->calls_of(*rule_.op).bounds;
    return result;
  }

 private:
  bool standing() const { return sampler_.has_leads() && !failure_; }
  bool holds() const { return standing() && !tally_.too_few(); }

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

  /// Returns the number of cases.
  int64_t absorb(StageResult stage) {
    tally_ += stage.tally;
    failure_ = std::move(stage.failure);
    gate_notes_ = std::move(stage.notes);
    return stage.tally.passed;
  }

  /// Of one case, in elements. Finding it takes about ten tries of the guard.
  int64_t work() const { return sampler_.mean_footprint() + 10 * rule_.terms; }

  const Rule& rule_;
  const std::vector<RuleSubject*>& peers_;
  TimeBudget& budget_;
  const Gate* gate_;
  bool every_kind_;
  bool shrinks_;
  bool no_overflow_;
  uint64_t seed_;
  GuardSampler sampler_;
  int64_t cases_;
  int rounds_ = 0;
  double weight_left_ = 1;
  /// Of the current round; none for the rule alone.
  Partners partners_;
  bool was_cut_short_ = false;
  Tally tally_;
  std::optional<Attempt> failure_;
  int64_t replayed_ = 0;
  std::vector<std::string> replayed_files_;
  int64_t enumerated_ = 0;
  std::vector<std::string> gate_notes_;
};

}  // namespace

Counterexample counterexample_of(Attempt shrunk, std::vector<std::string>& notes) {
  const Rule& rule = shrunk.space.own();
  const AxisRules& axes = shrunk.structure.axes;
  for (int axis = 0; axis + 1 < axes.size(); ++axis) {
    notes.push_back(fmt::format("it fails on axis {}, on the pieces that line {} leaves on axis {}",
                                axes.size() - 1, axes[axis].rule->line, axis));
  }
  for (size_t o = 0; o < rule.outputs.size(); ++o) {
    const auto& dim = rule.outputs[o].dim;
    if (!dim || shrunk.instance.outputs[o].back().dim() != kMaxDims) continue;
    notes.push_back(
        fmt::format("S({}) stands for S({}), which is no dim here; only a literal or b counts from the end",
                    kMaxDims, dim->text()));
  }
  shrunk.instance.label = rule.text;
  std::optional<Claim> recipe =
      recipe_for(shrunk.instance, without_values(shrunk.instance), shrunk.value_seed);
  return {.shrunk = std::move(shrunk.instance),
          .outcome = std::move(shrunk.outcome),
          .variables = variables_text(axes.back(), shrunk.structure.sketch),
          .recipe = std::move(recipe)};
}

std::vector<Result> judge_rules(std::span<const Rule> rules, const Options& options, TimeBudget& budget,
                                const CheckPolicy& policy) {
  const int threads = thread_count(options.jobs);
  if (policy.gate != nullptr) policy.gate->prepare(rules, threads);
  std::vector<std::unique_ptr<Subject>> subjects(rules.size());
  std::vector<RuleSubject*> peers(rules.size());
  parallel_for(rules.size(), threads, [&](size_t i) {
    auto subject = std::make_unique<RuleSubject>(rules[i], options, policy, peers, budget);
    subject->open_gate();
    peers[i] = subject.get();
    subjects[i] = std::move(subject);
  });
  return search(subjects, threads, budget);
}

}  // namespace spmdcheck::detail
