#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "spmdcheck/rules/syntax/diagnostic.h"

namespace spmdcheck::detail {

inline constexpr int kMaxJsonDepth = 64;

/// The first syntax error, repeated key or nesting past the limit.
std::optional<Problem> json_problem(std::string_view json);

/// `message`, pinned to the value at `path` (as in "/inputs/0/shape") or to its key. A parsed document keeps
/// no positions, so this reads the text again.
Problem problem_at(std::string_view json, const std::string& path, std::string message, bool on_key = false);

}  // namespace spmdcheck::detail
