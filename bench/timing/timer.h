#pragma once

#include "spmdcheck/bench/stopwatch/stopwatch.h"
#include "spmdcheck/kernels/run/runner.h"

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

}  // namespace spmdcheck::detail
