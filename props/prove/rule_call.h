// Every call that a rule applies to, as unknowns.
#pragma once

#include "spmdcheck/props/prove/guards.h"
#include "spmdcheck/props/prove/prove.h"

namespace spmdcheck::detail {

/// One pass through `branches` settles what cannot be an unknown: which inputs are absent, each string, and
/// the form of each attribute.
class RuleCall {
 public:
  /// Assumes that the rule applies, and that the op accepts the call. Throws NoSuchCall.
  RuleCall(const Rule& rule, Solver& solver, Cuts& cuts, Branches& branches);

  Obligations& obligations() { return obligations_; }
  Formula holds(const Expr& test) { return guard_holds(test, scope_); }

  /// A small call that meets the condition, and as far as it can has sizes of at least `least`, and
  /// meets none of `avoided`.
  std::optional<Example> example(const Formula& condition, int64_t least, std::span<const Formula> avoided);

 private:
  GuardScope scope_for(const Rule& rule, Cuts& cuts, Branches& branches);
  FormulaShape any_shape(const std::string& name, AttrKind kind);
  FormulaAttr any_attr(const AttrSpec& spec, Branches& branches, const Formula& has_no_dims);
  FormulaPlacement resolved(const Pattern& pattern);
  void name_cases();
  AxisCall placed(const Rule& rule);

  Solver& solver_;
  AxisCall call_;
  GuardScope scope_;
  Obligations obligations_;
};

}  // namespace spmdcheck::detail
