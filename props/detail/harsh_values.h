// The values that kernels get wrong and rules need not fear.
#pragma once

#include "spmdcheck/core/rng.h"
#include "spmdcheck/oracles/op.h"

namespace spmdcheck::detail {

struct Harshness {
  /// The whole range of the dtype, for an op that does no arithmetic.
  bool extremes;
  /// NaN of both signs, infinities and signed zeros.
  bool specials;
};

/// Redraws a tensor that `draw_values` has filled, or some of it. The dtype holds every value exactly.
void harshen(Tensor& tensor, Domain domain, int lane_dim, Harshness harshness, Rng& rng);

}  // namespace spmdcheck::detail
