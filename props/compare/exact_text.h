// Values as a kernel sees them: rounded to their dtype, to the last bit, and with the sign of a NaN.
#pragma once

#include <string>

#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

/// With as few digits as tell it from its neighbours.
std::string exact_element(const Tensor& tensor, int64_t at);

/// A large tensor is summed up.
std::string exact_text(const Tensor& tensor);

}  // namespace spmdcheck::detail
