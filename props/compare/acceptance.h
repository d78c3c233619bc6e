#pragma once

#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// Whether a kernel's outputs are an answer that the op allows. Their shapes must be right.
Outcome accept_outputs(const Case& c, const Outputs& dense, const Pieces& outputs);

/// For an op with a `TieRule`, given whole outputs.
Outcome accept_selection(const Case& c, const Outputs& dense, const Outputs& got);

/// As in "values[1, 0]".
std::string element_name(const std::string& tensor, const Shape& shape, int64_t at);

}  // namespace spmdcheck::detail
