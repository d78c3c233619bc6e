#pragma once

#include <string_view>
#include <utility>

#include "spmdcheck/core/tensor.h"
#include "spmdcheck/oracles/ops/common/requirements.h"

namespace spmdcheck::detail {

// Each of these throws OpError, naming the tensors.

void require_index_dtype(const TensorType& index, std::string_view name);
/// `index` has as many dims as `other`, and is no larger in any but `except`. An empty index may have any
/// shape.
void require_within(const TensorType& index, const TensorType& other, std::string_view other_name,
                    int except);
[[noreturn]] void throw_out_of_range(int64_t position, int64_t size, int dim);

/// For each element of `index`, in row-major order, calls `f(aimed, beside)` with two flat offsets:
/// in `target`, of the same coordinates with `dim` replaced by the element; in `source`, of the same
/// coordinates.
template <class F>
void for_each_pick(const Tensor& index, int dim, const Shape& target, const Shape& source, const F& f) {
  const std::span<const int64_t> picks = index.values<int64_t>();
  if (picks.empty()) return;
  const int last = std::max(index.ndim(), 1) - 1;
  std::array<int64_t, kMaxDims> target_stride{};
  std::array<int64_t, kMaxDims> source_stride{};
  target_stride[last] = source_stride[last] = 1;
  for (int d = last; d > 0; --d) {
    target_stride[d - 1] = target_stride[d] * target[d];
    source_stride[d - 1] = source_stride[d] * source[d];
  }
  const int64_t pick_stride = std::exchange(target_stride[dim], 0);
  const int64_t column_stride = target_stride[last];
  const int64_t bound = size_along(target, dim);
  const int64_t columns = size_along(index.shape(), last);

  std::array<int64_t, kMaxDims> at{};
  int64_t target_row = 0;
  int64_t source_row = 0;
  for (int64_t row = 0; row < std::ssize(picks); row += columns) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t pick = picks[row + column];
      if (static_cast<uint64_t>(pick) >= static_cast<uint64_t>(bound)) throw_out_of_range(pick, bound, dim);
      f(target_row + column * column_stride + pick * pick_stride, source_row + column);
    }
    for (int d = last - 1; d >= 0; --d) {
      target_row += target_stride[d];
      source_row += source_stride[d];
      if (++at[d] < index.shape()[d]) break;
      target_row -= at[d] * target_stride[d];
      source_row -= at[d] * source_stride[d];
      at[d] = 0;
    }
  }
}

}  // namespace spmdcheck::detail
