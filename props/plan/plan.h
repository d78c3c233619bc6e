#pragma once

#include <functional>
#include <map>
#include <vector>

#include "spmdcheck/props/check.h"
#include "spmdcheck/rules/plan/plan.h"
#include "spmdcheck/rules/sources/sources.h"

namespace spmdcheck::detail {

/// The verified rules that plans are made from.
class RuleBook {
 public:
  explicit RuleBook(Options options) : options_(std::move(options)) {}

  /// Checks the rules in vetted sources. Those that hold replace the catalog's for their op; the result of
  /// each of the others goes to `reject`.
  void add(const std::vector<Source>& sources, const std::function<void(const Result&)>& reject);

  /// Failing a user's rules and the catalog's, they are inferred.
  const std::vector<Rule>& rules_of(const Op& op);
  /// For inputs with a strided shard, also the strided forms of those rules, as far as they hold.
  const std::vector<Rule>& rules_for(const PlanRequest& request);

 private:
  Options options_;
  std::map<const Op*, std::vector<Rule>> rules_;
  std::map<const Op*, std::vector<Rule>> with_strided_;
};

/// Runs the oracle to learn the outputs' shapes. Throws OpError if it rejects the call.
PlanRequest plan_request(Claim source);

/// Moves the real pieces as the plan says. Throws if a move sends anything but what was planned.
Case carry_out(const Case& source, const Plan& plan);

/// Whether the plan's moves may round the pieces. Terms are drawn to combine exactly from the last axis to
/// the first, and an average over 3 ranks that is taken out of that order does not. Nor does a norm.
bool moves_may_round(const Case& source, const Plan& plan);

/// Carries it out, and unless it needs a kernel, checks the result. Values that moves have rounded are
/// excused.
bool gives_dense_result(const Case& source, const Plan& plan);

/// Hands over each claim of a source that has no faults. Every fault goes to `errors`.
void read_plan_requests(const Source& source, Split split, const ErrorSink& errors,
                        const std::function<void(const PlanRequest&, int64_t line)>& take);

}  // namespace spmdcheck::detail
