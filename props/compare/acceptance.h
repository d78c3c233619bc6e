#pragma once

#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// Whether a kernel's outputs are an answer that the op allows. Their shapes must be right.
Outcome accept_outputs(const Case& c, const Outputs& dense, const Pieces& outputs);

/// For the ops that may break ties as they like: nothing if this is not one, and else what is wrong with
/// these whole outputs, or an empty text.
std::optional<std::string> selection_fault(const Case& c, const Outputs& dense, const Outputs& got);

/// As in "values[1, 0]".
std::string element_name(const std::string& tensor, const Shape& shape, int64_t at);

}  // namespace spmdcheck::detail
