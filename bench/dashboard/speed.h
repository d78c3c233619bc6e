// The history of benchmark runs, machine by machine.
#pragma once

#include "spmdcheck/bench/dashboard/results.h"
#include "spmdcheck/core/support/json.h"

namespace spmdcheck::detail {

/// Whether both ran at one commit, with no files changed.
bool is_same_code(const BenchRun& a, const BenchRun& b);

/// A list with an entry for each machine, back end and thread count, the last to run first. Each has every
/// base timing and the latest of each sweep, and says how the latest differ from those of earlier code.
Json speed_json(const std::vector<SavedRun>& runs);

}  // namespace spmdcheck::detail
