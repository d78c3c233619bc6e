// Choosing placements for a call, and the moves that reach them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// A kernel that can run along a sharded axis, by exchanging data itself.
struct ShardedKernel {
  std::function<std::vector<Rule>()> rules;
  /// What it sends if the first input and the first output are so placed, and these axes follow its rules.
  std::function<std::vector<Collective>(const Placements& input, const Placements& output,
                                        std::vector<int> axes)>
      traffic;
};

/// A call, and where its inputs are now.
struct PlanRequest {
  /// It has no outputs.
  Claim source;
  std::vector<Shape> output_shapes;
  std::optional<ShardedKernel> kernel = {};
};

struct Plan {
  /// With the placements to move to, and the outputs'.
  Claim claim;
  /// For each input.
  std::vector<Route> routes;
  /// The rule that each mesh axis follows.
  std::vector<std::string> rules;
  /// Whether some axis follows a rule of the op's sharded kernel, and what that kernel sends.
  bool needs_kernel = false;
  std::vector<Collective> kernel_traffic = {};

  int64_t bytes() const;
};

// The rules must be the op's, and must hold. Replicating everything needs no rule.

/// As the frameworks do: only slices, gathers and reductions, and each mesh axis on its own, by the fewest
/// bytes along it, then the fewest placements changed, then the most R.
Plan plan_by_axis(const PlanRequest& request, std::span<const Rule> rules);

/// The fewest bytes over the whole mesh, with all_to_all, reduce_scatter and the sharded kernels as well.
Plan plan_cheapest(const PlanRequest& request, std::span<const Rule> rules);

/// On one line: the claim, with its `collectives`.
std::string plan_json(const Plan& plan);

/// Each tensor's source and target, as placements and as Paddle's dims_mapping, and every move.
std::string plan_explanation(const PlanRequest& request, const Plan& plan);

}  // namespace spmdcheck::detail
