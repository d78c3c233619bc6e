// What the cpu kernels' module exports besides its kernels.
#pragma once

#include <cstdint>

namespace spmdcheck::detail {

struct CpuControls {
  /// For all ranks together. No kernel may be running. The default is every core.
  void (*set_threads)(int threads);
  /// The most scratch memory that was held at once since the last call, in bytes.
  int64_t (*take_peak_scratch)();
  /// The instruction set that was picked for this processor.
  const char* (*instruction_set)();
  /// For tests: as if the processor lacked this many of its best. False if that would leave none.
  bool (*pass_over_instruction_sets)(int count);
};

inline constexpr const char* kCpuControls = "spmdcheck_cpu_controls";

}  // namespace spmdcheck::detail
