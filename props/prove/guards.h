// A rule's expressions, as formulas.
#pragma once

#include "spmdcheck/props/prove/obligations.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// What the names in an expression stand for.
struct GuardScope {
  Solver& solver;
  FormulaCall::Decide decide;
  Cuts& cuts;
  const AxisCall& call;
  Formula d;
  Formula e;
  Formula f;
  Formula widest_ndim;
  /// Whether a reduction's dims are None.
  Formula has_no_dims;
  bool are_inputs_placed = false;
};

// These throw NoSymbolicForm for the few expressions that they cannot state.

/// Whether it is defined, and true.
Formula guard_holds(const Expr& guard, GuardScope& scope);

struct GuardNumber {
  Formula value;
  /// False where it is undefined, or no number.
  Formula is_defined;
};

GuardNumber number_of(const Expr& expr, GuardScope& scope);

}  // namespace spmdcheck::detail
