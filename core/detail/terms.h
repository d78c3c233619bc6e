#pragma once

#include <span>
#include <vector>

#include "spmdcheck/core/placement.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

/// `count` tensors that combine to `whole`. Every term is exact in the dtype, so a saved case replays as it
/// ran. Terms differ from the value by a few times `unit`, a power of two, where the dtype allows it.
std::vector<Tensor> draw_terms(const Tensor& whole, Reduction reduction, int count, Rng& rng,
                               double unit = 1);

/// Combines terms of one shape. Bool terms sum by OR and multiply by AND; max and min keep NaN.
/// An average of integers that is not whole comes back as float64.
Tensor combine_terms(std::span<const Tensor> terms, Reduction reduction);

/// `tensor` as float64.
Tensor widened(const Tensor& tensor);

}  // namespace spmdcheck::detail
