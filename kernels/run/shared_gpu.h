#pragma once

#include "spmdcheck/kernels/run/job.h"

namespace spmdcheck::detail {

/// Runs NCCL jobs of up to two ranks on one GPU. NCCL allows that only to ranks that seem to be on different
/// hosts, so the second is a process that this forks, and they talk over loopback.
///
/// Call it in a worker that has not yet used CUDA. If the other process dies, the worker dies the same way.
std::unique_ptr<Executor> two_ranks_on_one_gpu(std::string_view module);

}  // namespace spmdcheck::detail
