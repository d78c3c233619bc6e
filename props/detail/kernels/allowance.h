// How far a right kernel's result may be from the oracle's, element by element.
#pragma once

#include <optional>
#include <vector>

#include "spmdcheck/props/case.h"

namespace spmdcheck::detail {

/// A bound on each element's error, in a float64 tensor. Infinity allows anything, and NaN anything that is
/// not finite. An output that has none must be exact.
using Allowance = std::optional<Tensor>;

/// One for each output. They follow from the dtype, the number of terms and their magnitudes, and hold for
/// any order of summation; so they are tight where the case is well conditioned, and only there.
std::vector<Allowance> allowances(const Case& c, const Outputs& dense);

// For the files that make them.

/// Half the gap between 1 and the next value.
inline double unit_roundoff(DType dtype) { return epsilon(dtype) / 2; }

/// The gap between the values nearest 0, which underflow may lose.
inline double smallest_step(DType dtype) { return 4 * epsilon(dtype) / largest_finite(dtype); }

/// The sum of `f` over an input's terms: its pieces if it is Partial, and otherwise just its values.
Tensor over_terms(const Case& c, size_t input, const std::function<double(double)>& f);

/// Null if the input is absent.
const Tensor* values_of(const Case& c, size_t input);

std::vector<Allowance> scatter_allowances(const Case& c, const Outputs& dense);
std::vector<Allowance> instance_norm_allowances(const Case& c, const Outputs& dense);
std::vector<Allowance> instance_norm_backward_allowances(const Case& c, const Outputs& dense);

}  // namespace spmdcheck::detail
