// The back ends, loaded when first asked for. Each function throws std::runtime_error, saying what to do, if
// the build left its back end out or the machine cannot run it.
#pragma once

#include "spmdcheck/kernels/run/job.h"
#include "spmdcheck/kernels/run/resources.h"
#include "spmdcheck/kernels/source/source_lines.h"

namespace spmdcheck::detail {

/// libspmdcheck_NAME.so if the folder SPMDCHECK_MODULES has one, and otherwise the build's, or empty.
std::string_view module_image(std::string_view name, std::span<const Resource> among);

/// The image of the built-in kernels.
std::string_view builtin_module(Backend backend);

std::unique_ptr<Platform> open_platform(Backend backend, std::string_view module);
std::unique_ptr<Transport> open_nccl(Backend backend);
/// Once in a process.
std::unique_ptr<Wire> open_mpi();

FindFrames* frame_finder();

/// Whether mpirun or the like started this process.
bool under_mpirun();

}  // namespace spmdcheck::detail
