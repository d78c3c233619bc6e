#include <fmt/core.h>

#include "spmdcheck/core/error.h"
#include "spmdcheck/oracles/ops/common/common.h"

namespace spmdcheck::detail {

void require_index_dtype(const TensorType& index, std::string_view name) {
  if (index.dtype != DType::int64 && index.dtype != DType::int32) {
    throw OpError(fmt::format("{} must be int64 or int32, not {}", name, name_of(index.dtype)));
  }
}

void require_within(const TensorType& index, const TensorType& other, std::string_view other_name,
                    int except) {
  const auto fail = [&](std::string_view relation, const std::string& where) {
    throw OpError(fmt::format("index {} {} {} {}{}", to_string(index.shape), relation, other_name,
                              to_string(other.shape), where));
  };
  if (index.is_empty()) return;
  const int ndim = std::max(index.ndim(), 1);
  if (ndim != std::max(other.ndim(), 1)) fail("must have as many dims as", "");

  for (int d = 0; d < ndim; ++d) {
    if (d != except && size_along(index.shape, d) > size_along(other.shape, d)) {
      fail("is larger than", fmt::format(" in dim {}", d));
    }
  }
}

void throw_out_of_range(int64_t position, int64_t size, int dim) {
  throw OpError(fmt::format("index {} is out of range for dim {} of size {}", position, dim, size));
}

}  // namespace spmdcheck::detail
