#pragma once

#include <string>

#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// A heading, and every input and output, whole and rank by rank. Each line is indented and ends in a
/// newline. On a large mesh only some ranks are shown, `focus` among them.
std::string case_table(const Case& exact, const std::string& variables, int focus);

/// The same, with the outputs that a kernel gave; there are none if it did not finish.
std::string kernel_table(const Case& c, const std::string& variables, int focus, const Pieces& outputs);

/// As in "input [3, 1], index [2, 1]".
std::string shapes_text(const Claim& claim);

/// With the inputs alone, and so without running the op.
inline std::string inputs_table(const Case& c) { return kernel_table(c, "", -1, {}); }

}  // namespace spmdcheck::detail
