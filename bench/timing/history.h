// A folder with a file for each run. Files are only ever added.
#pragma once

#include <functional>

#include "spmdcheck/bench/timing/record.h"

namespace spmdcheck::detail {

using Warn = std::function<void(const std::string&)>;

/// Throws InputError now if a run could not be added later.
void prepare_history(const std::string& folder);
/// Returns the new file's path.
std::string add_to_history(const BenchRun& run, const std::string& folder);

/// What `--compare` names: a file, the runs in a folder, or those of a commit in `history`. Newest first.
/// A damaged file in a folder is told of and skipped. Throws InputError if there are none.
std::vector<BenchRun> runs_named(const std::string& base, const std::string& history, const Warn& tell);

}  // namespace spmdcheck::detail
