#pragma once

#include <optional>
#include <vector>

#include "spmdcheck/props/detail/values.h"
#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

/// Turns a claim into case after case, by drawing whatever values and terms it leaves open.
class Filler {
 public:
  explicit Filler(Claim claim);

  /// The case is overwritten by the next call.
  const Case& fill(uint64_t seed, bool tame = false);
  /// For a kernel: the values of `fill`, or ones that are hard on floating point and on sorting.
  const Case& fill_harshly(uint64_t seed);
  const Case& current() const { return case_; }

  /// Whether the claim left this input's values open.
  bool draws(size_t input) const { return plans_[input].draws_values; }
  /// Whether a case that overflows may be put down to what was drawn, and so be dropped.
  bool may_skip() const { return may_skip_; }
  /// The dim along which an input's lanes run.
  int lane_dim(size_t input) const { return plans_[input].index.lane_dim; }

  /// Counts the current case.
  void count(Coverage& coverage) const;

 private:
  struct Plan {
    bool draws_values = false;
    bool draws_terms = false;
    IndexPlan index;
  };

  void plan_lanes(size_t input, const Operand& operand);
  void note_pieces(const Operand& operand);

  Case case_;
  std::vector<Plan> plans_;
  bool may_skip_;
  bool uneven_ = false;
  bool empty_ = false;
  std::optional<IndexPattern> pattern_;
};

}  // namespace spmdcheck::detail
