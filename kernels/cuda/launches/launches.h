// What a module for a GPU says of its launches. Each module has a CUDA runtime of its own, so the platform's
// cudaGetLastError sees none of their errors.
#pragma once

#include <cuda_runtime.h>

namespace spmdcheck::detail {

struct FailedLaunch {
  cudaError_t error = cudaSuccess;
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes = 0;
};

struct FailedLaunches {
  /// The first that had blocks, and the first that had none.
  FailedLaunch refused;
  FailedLaunch empty;
};

/// "spmdcheck_take_launches": those of this thread, since it last asked.
using TakeLaunches = void(FailedLaunches* launches);
/// "spmdcheck_check_image": an error unless the module has code that the current device can run.
using CheckImage = cudaError_t();

}  // namespace spmdcheck::detail
