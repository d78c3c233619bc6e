#pragma once

#include <optional>
#include <vector>

#include "spmdcheck/props/generate/emphasis.h"
#include "spmdcheck/props/generate/values.h"
#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

/// The bits of a seed that count: as many as any JSON reader keeps.
inline constexpr uint64_t kSeedBits = (uint64_t{1} << 53) - 1;

/// Turns a claim into case after case, by drawing whatever values and terms it leaves open.
class ValueGenerator {
 public:
  explicit ValueGenerator(Claim claim);

  /// The case is overwritten by the next call.
  const Case& fill(uint64_t seed) { return fill(seed, emphasis_of(seed)); }
  const Case& fill(uint64_t seed, Emphasis emphasis);
  /// For a kernel: the values of `fill`, or ones that are hard on floating point and on sorting.
  const Case& fill_harshly(uint64_t seed);
  const Case& current() const { return case_; }
  uint64_t current_seed() const { return seed_; }

  /// Whether the claim left this input's values open.
  bool draws(size_t input) const { return plans_[input].draws_values; }
  /// Whether the claim listed the terms of a Partial input.
  bool keeps_terms() const { return keeps_terms_; }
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
  void draw_index(size_t input, Tensor& index, Rng& rng);
  /// Those of the input's special values that its dtype and its guard allow.
  void plant_specials(size_t input, const Operand& operand, Tensor& values, Emphasis emphasis,
                      Rng& rng) const;
  /// The dim along which runs of special values lie.
  int special_dim(size_t input, const Tensor& values, Rng& rng) const;
  /// For a kernel with a Partial input. Values are finite; floats that the op computes with are small too,
  /// since their terms are larger still.
  const Case& fill_with_terms(uint64_t seed, bool only_moves, Rng& rng);

  Case case_;
  std::vector<Plan> plans_;
  uint64_t seed_ = 0;
  bool may_skip_;
  bool keeps_terms_ = false;
  bool uneven_ = false;
  bool empty_ = false;
  std::optional<IndexPattern> pattern_;
};

}  // namespace spmdcheck::detail
