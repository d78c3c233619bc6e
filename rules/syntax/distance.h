#pragma once

#include <cstdint>

#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {

/// A seed that singles out one way for a guard to be true: one side of each `or`, one item of each `in`, and
/// at times the very edge of an inequality. Aiming gives a narrow corner as many cases as a wide one.
using Aim = uint64_t;
inline constexpr Aim kAnyWay = 0;

/// How far the case is from making `guard` true in the way aimed at: 0 when it does, and up to 1 for each
/// comparison that is off, less the nearer it is. A guide for search; only `evaluate` says if a guard is
/// true.
double distance(const Expr& guard, const Scope& scope, Aim aim);

/// The same for the tests that `expr` uses as numbers, as in `d + (ranks == 7)`: each is aimed at one
/// outcome.
double distance_of_buried_tests(const Expr& expr, const Scope& scope, Aim aim);

/// Maps a gap in [0, inf) to [0, 1), keeping order.
inline double squashed(double gap) { return gap < 1e12 ? gap / (gap + 1) : 1; }

}  // namespace spmdcheck::detail
