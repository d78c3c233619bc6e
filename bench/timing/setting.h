// Where and when a run takes place.
#pragma once

#include <string>

namespace spmdcheck::detail {

std::string utc_now();
/// Both as in BenchRun.
std::string current_commit();
std::string build_text();
/// The model, and the number of cores.
std::string processor_text();

/// The hash that a branch, a tag or the start of a hash stands for; empty if git knows none.
std::string commit_named(const std::string& name);

}  // namespace spmdcheck::detail
