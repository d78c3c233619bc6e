#pragma once

#include <optional>
#include <vector>

#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

/// How far an enumeration goes.
struct Reach {
  /// As far as gives about this many calls for each number of dims.
  int64_t calls = 400;
  /// Whether sizes up to 3 in 2 dims are covered even if that takes many more.
  bool floor = true;
  /// If set, exactly this far instead.
  std::optional<ShapeBound> fixed = {};
};

/// Every call that an op's generator can draw within some bounds, each once, whatever its dtypes.
struct SmallCalls {
  /// By rising number of dims, and so by falling size.
  std::vector<ShapeBound> bounds;
  /// For each call, the generator's choices, less the incidental ones. The fewest dims come first.
  std::vector<std::vector<int32_t>> scripts;
};

/// Throws InputError if a fixed bound has too many calls.
SmallCalls small_calls(const Op& op, const Reach& reach);

}  // namespace spmdcheck::detail
