#pragma once

#include <vector>

#include "spmdcheck/rules/detail/distance.h"
#include "spmdcheck/rules/detail/rule.h"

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
};

/// Reuses the storage of `binding`, since search calls this millions of times.
void bind_rules(const AxisRules& axes, const Sketch& call, Split split, Aim aim, Binding& binding);

}  // namespace spmdcheck::detail
