// Why the search found no case for a rule, or for a part of its guard.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/props/generate/guard_sampler.h"

namespace spmdcheck::detail {

/// A note on the rule if it has no leads, and otherwise on each of the first few sides that were not reached.
std::vector<std::string> unreached_notes(const GuardSampler& sampler);

}  // namespace spmdcheck::detail
