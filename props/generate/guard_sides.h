// The separate ways in which a guard can be true.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

/// An operand of `or` that is true, an item of an `in` that matches, or under `not`, an operand of `and` that
/// is false. A negative dim that a guard rules out is one too, so that it is reported as never met.
struct GuardSide {
  /// True where the guard takes this side.
  Expr test;
  /// As in "dim == -1 is true".
  std::string text;
};

std::vector<GuardSide> sides_of(const Rule& rule);

/// The rule, where `test` is true as well.
Rule narrowed(Rule rule, const Expr& test);

}  // namespace spmdcheck::detail
