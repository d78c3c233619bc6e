#pragma once

#include <vector>

#include "spmdcheck/props/search/time_budget.h"

namespace spmdcheck::detail {

struct NumberedClaim {
  Claim claim;
  int64_t line;
};

/// The claims must have been vetted. `file` is left empty.
std::vector<Result> judge_claims(const std::vector<NumberedClaim>& claims, const Options& options,
                                 TimeBudget& budget);

/// The verdict alone, with nothing shrunk.
bool claim_holds(const Claim& claim, const Options& options);

}  // namespace spmdcheck::detail
