#pragma once

#include "spmdcheck/props/subjects/kernels/harness.h"

namespace spmdcheck::detail {

/// Runs a module's kernels in the emulator, in one child process, and adds what they do to `trace`, if there
/// is one. It forks, so call it while no other thread is at work.
KernelHarness emulator_harness(const std::string& module, Comm comm, std::vector<TraceEvent>* trace);

}  // namespace spmdcheck::detail
