#pragma once

#include <string_view>

#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

// Each of these throws OpError, naming the tensors.

void require_shape(const TensorType& tensor, std::string_view name, const Shape& shape,
                   std::string_view whose);
void require_ndim(const TensorType& tensor, std::string_view name, int least, int most);
void require_dtype(const TensorType& tensor, std::string_view name, DType dtype, std::string_view whose);
void require_dtype(const TensorType& tensor, std::string_view name, DType dtype);
void require_floating(const TensorType& tensor, std::string_view name);
void require_not_bool(const TensorType& tensor, std::string_view name);
/// Unless it is absent, it is floating point and has the shape that `input` calls for.
void require_floats(const TensorType* tensor, std::string_view name, const Shape& shape);

}  // namespace spmdcheck::detail
