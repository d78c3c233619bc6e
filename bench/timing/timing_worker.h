// Kernels are timed in a worker process, so one that crashes or hangs costs a timing and not the run.
#pragma once

#include "spmdcheck/bench/timing/timer.h"

namespace spmdcheck::detail {

enum class Implementation : uint8_t {
  kernel,
  /// The built-in kernel, on gathered inputs.
  gather_first,
  cub,
};

struct Machine {
  double copy_rate = 0;
  /// Empty on a GPU.
  std::string instruction_set = {};

  static void fields(auto& self, auto& visit) { visit(self.copy_rate, self.instruction_set); }
};

/// It runs jobs as any executor does, and serves the two functions below. It forks, as `isolated` does.
std::unique_ptr<Executor> timing_worker(Backend backend, Comm comm, std::string_view module, int threads);

Machine measure_machine(Executor& worker);

/// Times the job for about `seconds`. If that takes over `limit`, its fault is `stuck`.
Measured time_in(Executor& worker, Job& job, Implementation implementation, double seconds, unsigned limit);

}  // namespace spmdcheck::detail
