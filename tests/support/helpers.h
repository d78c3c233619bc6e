#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck {

inline const Placement kR = Placement::replicate();
inline Placement shard(int dim) { return Placement::shard(dim); }
inline Placement partial(Reduction reduction = Reduction::sum) { return Placement::partial(reduction); }

/// 0, 1, 2, ...
inline Tensor counting(const Shape& shape, DType dtype = DType::float64) {
  Tensor tensor(shape, dtype);
  for (int64_t i = 0; i < tensor.numel(); ++i) tensor.set(i, static_cast<double>(i));
  return tensor;
}

/// As `==`, except that -0 equals +0, and that values may differ by `slack`.
inline bool same_values(const Tensor& a, const Tensor& b, double slack = 0) {
  bool same = a.shape() == b.shape() && a.dtype() == b.dtype();
  for (int64_t i = 0; same && i < a.numel(); ++i) same = std::abs(a.get(i) - b.get(i)) <= slack;
  return same;
}

/// The message of the `Error` that `f` throws.
template <class Error, class F>
std::string message_of(const F& f) {
  try {
    f();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline testing::AssertionResult has(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

}  // namespace spmdcheck
