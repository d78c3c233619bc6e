// Each of these returns something that has been checked to hold, or nothing.
#pragma once

#include <string>

#include "spmdcheck/props/check.h"
#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

/// The rule with a guard that makes it hold, or else the rule nearest to it in placements.
std::string fix_for(const Rule& rule, const Case& counterexample, const Options& options);

/// The nearest placements that hold for the claim's shapes, whatever its values, written as a rule.
std::string fix_for(const Claim& claim, const Options& options);

}  // namespace spmdcheck::detail
