// Ways of choosing a case's values, each of which shows faults that chance would hide in a large tensor.
#pragma once

#include <vector>

#include "spmdcheck/core/layout/terms.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

enum class Emphasis : uint8_t {
  ordinary,
  units,         ///< about 1, so that no product overflows or vanishes
  extremes,      ///< one rank's piece has the widest range, and the only greatest, least and zero element
  lone,          ///< all zeros but one element
  some_special,  ///< the op's special values, in part of one rank's piece
  any_special,   ///< the same, in any region
  attributes,    ///< values and terms on both sides of each attribute
  scaled,        ///< values and terms far from 1
  zeros,         ///< all 0, so that only its terms can make a rank's result differ
  ones,          ///< all 1, or true
};

inline constexpr int64_t kEmphasisCount = static_cast<int64_t>(Emphasis::ones) + 1;
/// A seed picks its own emphasis, by its place in a cycle of this length that starts with one of each.
inline constexpr uint64_t kEmphasisCycle = 32;

Emphasis emphasis_of(uint64_t seed);
/// A seed like `random` that is at this place in the cycle.
constexpr uint64_t seed_at(uint64_t place, uint64_t random) {
  return random / kEmphasisCycle * kEmphasisCycle + place % kEmphasisCycle;
}
uint64_t seed_of(Emphasis emphasis, uint64_t random);

/// Draws the inputs of one case that are not indices.
class ValueDrawer {
 public:
  ValueDrawer(const Claim& claim, Emphasis emphasis, Rng& rng);

  void draw(Tensor& tensor, Domain domain, const Placements& placements);
  /// For the terms of a Partial input.
  TermStyle terms_for(DType dtype) const;

 private:
  void draw_extremes(Tensor& tensor, Domain domain, const Layout& layout);
  void draw_near_attributes(Tensor& tensor, Domain domain);
  /// The most that an integer may be, so that arithmetic on it does not wrap.
  double limit_for(DType dtype) const;
  double unit_for(DType dtype) const;

  const Claim& claim_;
  Emphasis emphasis_;
  Rng& rng_;
  std::vector<double> attributes_;
  double unit_ = 1;
};

}  // namespace spmdcheck::detail
