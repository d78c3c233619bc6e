// The values that kernels get wrong and rules need not fear.
#pragma once

#include "spmdcheck/core/rng.h"
#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

// A case with terms gets milder values, and is compared less strictly.
inline bool has_partial_input(const Claim& claim) {
  return std::any_of(claim.inputs.begin(), claim.inputs.end(),
                     [](const auto& input) { return input && has_partial(input->placements); });
}
inline bool has_partial_output(const Claim& claim) {
  return std::any_of(claim.outputs.begin(), claim.outputs.end(), has_partial);
}

/// Whether each value that is not finite is one of its input's special values.
bool has_meant_values(const Claim& claim);

struct Harshness {
  /// The whole range of the dtype, for an op that does no arithmetic.
  bool extremes;
  /// NaN of both signs, infinities and signed zeros.
  bool specials;
  /// Of those, only the zeros.
  bool finite;
};

/// A finite stand-in for -inf: a power of two, so that scaling it is exact, with room left for a long sum.
double finite_mask(DType dtype);

/// Redraws a tensor that `draw_values` has filled, or some of it. The dtype holds every value exactly.
void harshen(Tensor& tensor, Domain domain, int lane_dim, Harshness harshness, Rng& rng);

}  // namespace spmdcheck::detail
