#pragma once

#include <span>
#include <string>
#include <vector>

#include "spmdcheck/props/check.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

struct Inference {
  std::vector<Rule> rules;
  /// For each rule, whether the given ones have some of its uses.
  std::vector<bool> in_part;
  /// The cases that guesses were checked on.
  int64_t checks = 0;
};

/// The rules that hold for an op and that `given` leave out, found from its oracle and generator alone.
Inference infer_rules(const Op& op, const Options& options, std::span<const Rule> given = {});

/// Gathers results, and then tells what the rules among them that hold leave out.
class MissingRules {
 public:
  void add(const Result& result);
  /// For each op that had a rule, in the order met.
  std::vector<MissingRule> find(const Options& options) const;

 private:
  std::vector<std::pair<const Op*, std::vector<Rule>>> held_;
};

// Each of these returns something that has been checked to hold, or nothing.

/// The rule with a guard that makes it hold, or else the rule nearest to it in placements.
std::string fix_for(const Rule& rule, const Case& counterexample, const Options& options);

/// The nearest placements that hold for the claim's shapes, whatever its values. It must be small enough to
/// run.
std::optional<Claim> fixed_claim(const Claim& claim, const Options& options);

}  // namespace spmdcheck::detail
