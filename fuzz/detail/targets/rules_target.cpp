#include <deque>

#include "spmdcheck/fuzz/detail/targets/draft_target.h"
#include "spmdcheck/fuzz/detail/targets/targets.h"
#include "spmdcheck/props/detail/infer/fix.h"
#include "spmdcheck/props/detail/judge_rules.h"

namespace spmdcheck::detail {
namespace {

/// The rules that one file has for one op.
class RulesTarget final : public DraftTarget {
 public:
  RulesTarget(const TargetSpec& spec, const std::vector<uint8_t>& closed) : DraftTarget(spec, closed) {
    for (const TargetSubject& subject : spec.subjects) {
      Rule& rule = rules_.emplace_back(only_rule(subject.text));
      rule.line = subject.line;
      subjects.push_back({{{&rule}, spec.split}});
    }
  }

  void refute(std::string_view input, const Options& options, Result& result) override {
    Attempt failure = attempt_of(input);
    if (!failure.draft.applies()) return;
    failure.outcome = try_case(failure.instance, /*generated=*/true);
    if (!failure.outcome.failed()) return;
    failure = blame(std::move(failure));
    const Rule& rule = failure.space.own();
    // The fuzzer may have come where no lead did, and shrinking draws on leads.
    Hunter hunter = hunter_of(subject_of(rule));
    if (!hunter.has_leads()) hunter.add_lead(failure.draft);
    failure = on_one_axis(std::move(failure), hunter, options.seed);
    result.counterexample = counterexample_of(shrink(std::move(failure), hunter, options.seed), result.notes);
    if (options.suggest_fixes) result.fix = fix_for(rule, result.counterexample->shrunk, options);
  }

 private:
  /// Shrinking keeps the axes that it is given, and the fuzzer may have come upon the fault with more than it
  /// needs.
  static Attempt on_one_axis(Attempt failure, const Hunter& hunter, uint64_t seed) {
    constexpr int kTries = 2000;
    Rng rng(seed);
    for (int i = 0; i < kTries && failure.space.rules.size() > 1; ++i) {
      Attempt alone{hunter.space(), {}, {}, {}};
      if (i < 8) replay_draft(alone.space, failure.draft.tape, nullptr, kAnyWay, alone.draft);
      if (i >= 8) alone.draft = hunter.find(rng);
      if (!alone.draft.applies() || alone.draft.footprint > 20'000) continue;
      alone.instance = Filler(to_claim(alone.space, alone.draft)).fill(rng.next());
      alone.outcome = try_case(alone.instance, /*generated=*/true);
      if (alone.outcome.failed()) return alone;
    }
    return failure;
  }

  const Case& fill(Filler& filler, uint64_t seed) const override { return filler.fill(seed); }

  void examine(Attempt& attempt, const Features& /*features*/, Trip& trip) override {
    attempt.outcome = try_case(attempt.instance, /*generated=*/true);
    if (!attempt.outcome.failed()) return;
    trip.subject = subject_of(blame(attempt).space.own());
    trip.cause = "rule " + std::to_string(trip.subject);
  }

  std::deque<Rule> rules_;
};

}  // namespace

std::unique_ptr<Target> rules_target(const TargetSpec& spec, const std::vector<uint8_t>& closed) {
  return std::make_unique<RulesTarget>(spec, closed);
}

}  // namespace spmdcheck::detail
