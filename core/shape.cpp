#include "spmdcheck/core/shape.h"

#include <fmt/core.h>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck {

int wrap_dim(int64_t dim, int ndim) {
  const int span = std::max(ndim, 1);
  if (dim < -span || dim >= span) {
    throw OpError(
        fmt::format("dim {} is out of range for a tensor of {}", dim, detail::counted(ndim, "dim")));
  }
  return static_cast<int>(dim < 0 ? dim + span : dim);
}

Shape coordinates(const Shape& shape, int64_t offset) {
  Shape at = shape;
  for (int d = shape.size() - 1; d >= 0; --d) {
    at[d] = offset % shape[d];
    offset /= shape[d];
  }
  return at;
}

std::string to_string(const Shape& shape) {
  return "[" + detail::join(shape, ", ", [](int64_t size) { return std::to_string(size); }) + "]";
}

}  // namespace spmdcheck
