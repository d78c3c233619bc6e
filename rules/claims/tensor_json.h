#pragma once

#include <string>

#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

/// `{"shape": ..., "dtype": ..., "values": ...}`
std::string tensor_json(const Tensor& tensor);

}  // namespace spmdcheck::detail
