#pragma once

#include <utility>
#include <vector>

#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/syntax/distance.h"
#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

/// A rule on one mesh axis, with its variables given values.
struct AxisRule {
  const Rule* rule = nullptr;
  int ranks = 2;
  int64_t d = 0;
  int64_t e = 0;
};

using AxisRules = InlineVector<AxisRule, kMaxAxes>;

/// What rules, one on each mesh axis, say about a call.
struct Binding {
  /// Whether every rule applies, to every piece that the axes before it leave.
  bool applies = true;
  /// 0 when they apply, and the last one in the way aimed at. Otherwise lower is nearer.
  double distance = 0;
  /// Meaningful when they apply. An output's computed dim below 0 is given as one that no tensor has.
  std::vector<Placements> inputs;
  std::vector<Placements> outputs;
  /// The inputs without whose `finite` a guard would be false.
  InputSet finite;
};

/// Reuses the storage of `binding`, since search calls this millions of times.
void bind_rules(const AxisRules& axes, const Sketch& call, Split split, Aim aim, Binding& binding);

/// The number of dims that `d` and `e` range over.
int widest_ndim(const Sketch& call);

Sketch sketch_of(const Claim& claim);

/// Calls `f` with the axes and their binding for each `d` and `e` with which `rule` applies, on an axis of
/// `ranks` that follows `axes`.
template <class F>
void for_each_use(const Rule& rule, AxisRules axes, int ranks, const Sketch& call, Split split, const F& f) {
  const int ndim = widest_ndim(call);
  axes.push_back({&rule, ranks});
  AxisRule& axis = axes[axes.size() - 1];
  Binding binding;
  for (axis.d = 0; axis.d < (rule.uses_d ? ndim : 1); ++axis.d) {
    for (axis.e = 0; axis.e < (rule.uses_e ? ndim : 1); ++axis.e) {
      bind_rules(axes, call, split, kAnyWay, binding);
      if (binding.applies) f(std::as_const(axes), std::as_const(binding));
    }
  }
}

}  // namespace spmdcheck::detail
