#pragma once

#include <span>
#include <vector>

#include "spmdcheck/core/placement.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

struct TermStyle {
  /// A power of two. Terms differ from the value by a few times this, where the dtype allows it.
  double unit = 1;
  /// Whether no term is to repeat the value or be neutral just for variety.
  bool apart = false;
};

/// `count` tensors that combine to `whole`. Every term is exact in the dtype, so a saved case replays as it
/// ran.
std::vector<Tensor> draw_terms(const Tensor& whole, Reduction reduction, int count, Rng& rng,
                               TermStyle style = {});

/// Combines terms of one shape. Bool terms sum by OR and multiply by AND; max and min keep NaN.
/// An average of integers that is not whole comes back as float64.
Tensor combine_terms(std::span<const Tensor> terms, Reduction reduction);

/// `tensor` as float64.
Tensor widened(const Tensor& tensor);

}  // namespace spmdcheck::detail
