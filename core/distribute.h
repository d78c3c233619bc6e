#pragma once

#include <span>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck {

/// Each rank's piece, in rank order. `seed` picks the terms of a Partial; replicas get the same terms.
/// Throws std::invalid_argument if the tensor cannot have this layout, as a negative one cannot a norm's.
std::vector<Tensor> split(const Tensor& whole, const Layout& layout, uint64_t seed = 0);

/// The inverse of `split`, from the last mesh axis to the first. Replicas are read from the first of them.
/// Throws std::invalid_argument if the pieces' shapes do not fit the layout.
Tensor assemble(std::span<const Tensor> pieces, const Layout& layout);

}  // namespace spmdcheck
