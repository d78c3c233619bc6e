#pragma once

#include <cstdint>
#include <string>

#include "spmdcheck/core/inline_vector.h"

namespace spmdcheck {

inline constexpr int kMaxDims = 8;
inline constexpr int64_t kMaxElements = int64_t{1} << 26;

using Shape = InlineVector<int64_t, kMaxDims>;

inline int64_t numel(const Shape& shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

/// The number of elements with each empty dim counted as 1, saturating just above kMaxElements.
/// Limits are set on this, so that no loop over the other dims of an empty tensor runs away.
inline int64_t volume(const Shape& shape) {
  constexpr int64_t kTooMany = kMaxElements + 1;
  int64_t count = 1;
  for (int64_t size : shape) count = std::min(count * std::clamp<int64_t>(size, 1, kTooMany), kTooMany);
  return count;
}

/// `dim` made non-negative. A 0-dim tensor accepts 0 and -1. Throws OpError when out of range.
int wrap_dim(int64_t dim, int ndim);

/// The size along a wrapped `dim`, which is 1 for a 0-dim tensor.
inline int64_t size_along(const Shape& shape, int dim) { return shape.empty() ? 1 : shape[dim]; }

inline Shape with_size(Shape shape, int dim, int64_t size) {
  if (!shape.empty()) shape[dim] = size;
  return shape;
}

/// A row-major shape seen as [outer, size, inner]. A lane is the `size` elements that differ only along one
/// dim.
struct Lanes {
  Lanes(const Shape& shape, int dim) : size(size_along(shape, dim)) {
    for (int d = 0; d < dim; ++d) outer *= shape[d];
    for (int d = dim + 1; d < shape.size(); ++d) inner *= shape[d];
  }

  int64_t count() const { return outer * inner; }
  /// The flat offset of a lane's first element. The next ones follow `inner` apart.
  int64_t start(int64_t lane) const {
    return inner == 1 ? lane * size : lane / inner * size * inner + lane % inner;
  }

  int64_t outer = 1;
  int64_t size;
  int64_t inner = 1;
};

/// The coordinates of a flat row-major offset.
Shape coordinates(const Shape& shape, int64_t offset);

/// As in "[3, 1]".
std::string to_string(const Shape& shape);

}  // namespace spmdcheck
