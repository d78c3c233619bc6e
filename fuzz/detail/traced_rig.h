#pragma once

#include "spmdcheck/props/detail/kernels/rig.h"

namespace spmdcheck::detail {

/// Runs a module's kernels in the emulator, in one child process, and adds what they do to `trace`, if there
/// is one. It forks, so call it while no other thread is at work.
Rig emulator_rig(const std::string& module, Comm comm, std::vector<Footstep>* trace);

}  // namespace spmdcheck::detail
