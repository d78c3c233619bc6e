#pragma once

#include "spmdcheck/kernels/detail/run/job.h"

namespace spmdcheck::detail {

/// Puts this rank's pieces on its device, runs the job's kernel, and leaves the outputs in `reply`, or
/// returns what went wrong. A user's kernel is given a communicator if `with_nccl`.
Fault run_on_device(const Job& job, Device& device, Communicator& world, bool with_nccl, RankReply& reply);

}  // namespace spmdcheck::detail
