#pragma once

#include <span>
#include <vector>

#include "spmdcheck/props/search/time_budget.h"
#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

class Gate;
struct Attempt;

inline constexpr int64_t kUsualRuleCases = 10'000;

/// For each of so many rules: as usual for a few dozen, and fewer for hundreds, so that CI stays quick.
constexpr int64_t shared_cases(int64_t rules) {
  return std::clamp<int64_t>(1'200'000 / std::max<int64_t>(rules, 1), 2000, kUsualRuleCases);
}

struct CheckPolicy {
  /// Random cases for each rule, unless the options say how many or for how long, or the cases are large.
  int64_t cases = kUsualRuleCases;
  /// If set, its saved and enumerated cases come first.
  Gate* gate = nullptr;
  /// Whether a rule must reach every side of its guard, and every kind of case that the guard allows.
  bool every_kind = false;
  bool shrink = true;
  /// For a rule that is to be recommended: it also fails if ordinary terms overflow. Not with `shrink`.
  bool no_overflow = false;
};

/// Of the last rule of the attempt. What else a reader should know goes to `notes`.
Counterexample counterexample_of(Attempt shrunk, std::vector<std::string>& notes);

/// Judges each rule alone on one axis, and then those that hold together on two and three. `file` is left
/// empty.
std::vector<Result> judge_rules(std::span<const Rule> rules, const Options& options, TimeBudget& budget,
                                const CheckPolicy& policy = {});

}  // namespace spmdcheck::detail
