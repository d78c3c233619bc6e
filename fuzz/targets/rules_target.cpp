#include <deque>

#include "spmdcheck/fuzz/targets/makers.h"
#include "spmdcheck/fuzz/targets/structure_target.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

/// The rules that one file has for one op.
class RulesTarget final : public StructureTarget {
 public:
  RulesTarget(const TargetSpec& spec, const std::vector<uint8_t>& closed) : StructureTarget(spec, closed) {
    for (const TargetSubject& subject : spec.subjects) {
      Rule& rule = rules_.emplace_back(only_rule(subject.text));
      rule.line = subject.line;
      subjects.push_back({{{&rule}, spec.split}});
    }
  }

  void refute(std::string_view input, const Options& options, Result& result) override {
    Attempt failure = attempt_of(input);
    if (!failure.structure.applies()) return;
    failure.outcome = try_case(failure.instance, /*generated=*/true);
    if (!failure.outcome.failed()) return;
    failure = blame(std::move(failure));
    const Rule& rule = failure.space.own();
    // The fuzzer may have come where no lead did, and shrinking draws on leads.
    GuardSampler sampler = sampler_of(subject_of(rule));
    if (!sampler.has_leads()) sampler.add_lead(failure.structure);
    failure = on_one_axis(std::move(failure), sampler, options.seed);
    result.counterexample =
        counterexample_of(shrink(std::move(failure), sampler, options.seed), result.notes);
    if (options.suggest_fixes) result.fix = fix_for(rule, result.counterexample->shrunk, options);
  }

 private:
  /// Shrinking keeps the axes that it is given, and the fuzzer may have come upon the fault with more than it
  /// needs.
  static Attempt on_one_axis(Attempt failure, const GuardSampler& sampler, uint64_t seed) {
    constexpr int kTries = 2000;
    Rng rng(seed);
    for (int i = 0; i < kTries && failure.space.rules.size() > 1; ++i) {
      Attempt alone{sampler.space(), {}, {}, {}};
      if (i < 8) replay_structure(alone.space, failure.structure.tape, nullptr, kAnyWay, alone.structure);
      if (i >= 8) alone.structure = sampler.find(rng);
      if (!alone.structure.applies() || alone.structure.footprint > 20'000) continue;
      alone.instance = ValueGenerator(to_claim(alone.space, alone.structure)).fill(rng.next());
      alone.outcome = try_case(alone.instance, /*generated=*/true);
      if (alone.outcome.failed()) return alone;
    }
    return failure;
  }

  const Case& fill(ValueGenerator& generator, uint64_t seed) const override { return generator.fill(seed); }

  void examine(Attempt& attempt, const Features& /*features*/, InputResult& tried) override {
    attempt.outcome = try_case(attempt.instance, /*generated=*/true);
    if (!attempt.outcome.failed()) return;
    tried.subject = subject_of(blame(attempt).space.own());
    tried.cause = "rule " + std::to_string(tried.subject);
  }

  std::deque<Rule> rules_;
};

}  // namespace

std::unique_ptr<Target> rules_target(const TargetSpec& spec, const std::vector<uint8_t>& closed) {
  return std::make_unique<RulesTarget>(spec, closed);
}

}  // namespace spmdcheck::detail
