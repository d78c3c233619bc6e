#pragma once

#include "spmdcheck/kernels/run/job.h"

namespace spmdcheck::detail {

/// Runs jobs in `count` child processes, for as many threads at once. A process that crashes, exits or
/// takes more than `seconds` over a job gives that job a fault, and is replaced. What it prints is kept out
/// of this program's output.
///
/// Each process calls `start` for the executor that it runs jobs with. This forks, so call it while no other
/// thread is at work.
std::unique_ptr<Executor> isolated(const std::function<std::unique_ptr<Executor>()>& start, int count,
                                   unsigned seconds);

}  // namespace spmdcheck::detail
