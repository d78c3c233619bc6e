// Saving a large counterexample as the seed of its values, in place of the values.
#pragma once

#include <optional>

#include "spmdcheck/props/case.h"

namespace spmdcheck::detail {

/// How many values and terms a claim has.
int64_t listed_values(const Case& c);
/// In a saved file. Such a case keeps its values as they were drawn.
inline bool is_too_large_to_list(const Case& c) { return listed_values(c) > 20'000; }

/// The case without its values and terms.
Claim without_values(Case c);

/// `open` with this seed, if the case is too large to list and that draws it.
std::optional<Claim> recipe_for(const Case& c, Claim open, uint64_t seed, bool is_kernel = false);

}  // namespace spmdcheck::detail
