// A kernel that is wrong shows no number.
#pragma once

#include "spmdcheck/bench/dashboard/results.h"

namespace spmdcheck::detail {

inline constexpr const char* kWithheld = "the kernel is wrong, so its time is withheld";

/// Puts `kWithheld` in place of each timing of a kernel that stands refuted, or that `bench` refuted at that
/// commit. Then takes from each run the failures that a later run shows to be mended.
void withhold_wrong_timings(SavedResults& results);

}  // namespace spmdcheck::detail
