#pragma once

#include "spmdcheck/bench/stopwatch/stopwatch.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {

/// Throws std::runtime_error, naming what is missing, if the build left the timing of this back end out.
void require_stopwatch(Backend backend);
Samples measure(const Batch& batch, double seconds);

struct Measured {
  Samples samples;
  /// The worst of any rank. The rest means nothing if there is one.
  Fault fault = {};
  /// With the outputs and the traffic of one more call, made on poisoned outputs.
  Reply reply = {};
  /// Of all ranks together; -1 on a GPU.
  int64_t scratch_bytes = -1;
};

/// Times one module's kernels, in this process. Nothing may fork once there is one.
class Timer {
 public:
  /// `threads` is for the cpu back end.
  Timer(Backend backend, Comm comm, std::string_view module, int threads);

  /// A call lasts from the first rank's start to the last one's end.
  Measured time(const Job& job, double seconds, bool gathers_first = false);

  /// Without timing it.
  Reply run(const Job& job) { return runner_.run(job); }

  /// Bytes read and written in a second.
  double copy_rate();
  /// That the cpu kernels use.
  const std::string& instruction_set() const { return instruction_set_; }

 private:
  void on_one_rank(const std::function<void(Device&)>& work);

  Backend backend_;
  Comm comm_;
  int threads_;
  Runner runner_;
  std::string instruction_set_;
};

// Kernels are timed in a worker process, so one that crashes or hangs costs a timing and not the run.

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
