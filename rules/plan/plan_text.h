#pragma once

#include <string>

#include "spmdcheck/rules/plan/planner.h"

namespace spmdcheck::detail {

/// On one line: the claim, with its `collectives`.
std::string plan_json(const Plan& plan);

/// Each tensor's source and target, as placements and as Paddle's dims_mapping, and every move.
std::string plan_explanation(const PlanRequest& request, const Plan& plan);

}  // namespace spmdcheck::detail
