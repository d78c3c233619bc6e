// What the modules of this folder export.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "spmdcheck/kernels/backend/call_data.h"

namespace spmdcheck::detail {

/// Makes this many calls, and returns the seconds that they took in all.
using Batch = std::function<double(int64_t)>;

struct Samples {
  /// For a call, in each repetition.
  std::vector<double> seconds;
  int64_t iterations = 0;
  /// Keys of Google Benchmark's context, and their values as JSON.
  std::vector<std::pair<std::string, std::string>> host = {};

  static void fields(auto& self, auto& visit) { visit(self.seconds, self.iterations, self.host); }
};

/// "spmdcheck_measure": warms up, and then takes samples for about `seconds`. One thread at a time.
using Measure = void(const Batch& batch, double seconds, Samples& samples);

/// For one rank's stream.
class StreamClock {
 public:
  StreamClock() = default;
  StreamClock(const StreamClock&) = delete;
  StreamClock& operator=(const StreamClock&) = delete;
  virtual ~StreamClock() = default;

  // None of these waits for the stream.
  virtual void empty_cache() = 0;
  virtual void start() = 0;
  virtual void stop() = 0;
  /// From the start to the stop, once the stream has passed both.
  virtual double seconds() = 0;
  /// Within the device's memory.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
};

/// "spmdcheck_gpu_clock"
using MakeClock = StreamClock*(CUstream_st* stream);

}  // namespace spmdcheck::detail
