#include <fmt/core.h>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/ops/common/common.h"

namespace spmdcheck::detail {

void require_shape(const TensorType& tensor, std::string_view name, const Shape& shape,
                   std::string_view whose) {
  if (tensor.shape != shape) {
    throw OpError(fmt::format("{} has shape {}, and needs {} to match {}", name, to_string(tensor.shape),
                              to_string(shape), whose));
  }
}

void require_ndim(const TensorType& tensor, std::string_view name, int least, int most) {
  if (tensor.ndim() >= least && tensor.ndim() <= most) return;
  const bool few = tensor.ndim() < least;
  throw OpError(fmt::format("{} has shape {}, and needs {}{}", name, to_string(tensor.shape),
                            least == most ? ""
                            : few         ? "at least "
                                          : "at most ",
                            counted(few ? least : most, "dim")));
}

void require_dtype(const TensorType& tensor, std::string_view name, DType dtype, std::string_view whose) {
  if (tensor.dtype != dtype)
    throw OpError(fmt::format("{} is {} but {} is {}", name, name_of(tensor.dtype), whose, name_of(dtype)));
}

void require_dtype(const TensorType& tensor, std::string_view name, DType dtype) {
  if (tensor.dtype != dtype)
    throw OpError(fmt::format("{} must be {}, not {}", name, name_of(dtype), name_of(tensor.dtype)));
}

void require_floating(const TensorType& tensor, std::string_view name) {
  if (!is_floating(tensor.dtype))
    throw OpError(fmt::format("{} must be floating point, not {}", name, name_of(tensor.dtype)));
}

void require_not_bool(const TensorType& tensor, std::string_view name) {
  if (tensor.dtype == DType::boolean) throw OpError(fmt::format("{} must hold numbers, not bool", name));
}

void require_floats(const TensorType* tensor, std::string_view name, const Shape& shape) {
  if (tensor == nullptr) return;
  require_floating(*tensor, name);
  require_shape(*tensor, name, shape, "input");
}

}  // namespace spmdcheck::detail
