#pragma once

#include <string>

#include "spmdcheck/props/case.h"

namespace spmdcheck::detail {

/// A heading, and every input and output, whole and rank by rank. Each line is indented and ends in a
/// newline. On a large mesh only some ranks are shown, `focus` among them.
std::string case_table(const Case& c, const std::string& variables, int focus);

}  // namespace spmdcheck::detail
