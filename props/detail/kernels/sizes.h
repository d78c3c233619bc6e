#pragma once

#include <span>

#include "spmdcheck/props/detail/draft.h"

namespace spmdcheck::detail {

/// Leaves about half of the drafts as they are. The others get a dim whose size is near a warp, a block, a
/// tile or one of `numbers`, if the guard and `most_footprint` allow it. True if it was changed.
bool enlarge(const Space& space, Draft& draft, std::span<const int64_t> numbers, int64_t most_footprint,
             Rng& rng);

}  // namespace spmdcheck::detail
