// A kernel that has PTX and no host code, as Triton's have. The emulator runs it on the caller's memory.
#pragma once

#include <array>

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

struct PtxBuffer {
  std::string name;
  size_t size = 0;
  size_t element = 1;
  /// Null in a sampled launch.
  std::byte* data = nullptr;
  /// Its elements that hold only the launch's `garbage` have not been written.
  bool may_hold_garbage = false;
  /// In a sampled launch: the bytes that it repeats and keeps, or none if its values are unknown.
  Bytes pattern = {};
};

struct PtxLaunch {
  std::string kernel;
  std::array<uint32_t, 3> grid;
  uint32_t threads;
  size_t shared_bytes;
  /// The bits of each. Any that are left out are 0.
  std::vector<uint64_t> arguments;
  std::vector<PtxBuffer> buffers;
  /// The "file:line" that launches it.
  std::string site;
  bool reverses_warps;
  bool reverses_blocks;
  uint8_t garbage;
  uint64_t schedule;
  int64_t most_steps;
  bool is_sampled;
};

/// Right Triton code reads values that race or were never written, and then discards them. So these are no
/// faults until another order, or other garbage, is seen to change a result.
struct Suspicions {
  std::vector<std::string> races;
  bool has_race_between_blocks = false;
  std::string garbage_read;
};

struct PtxReport {
  RankReport run;
  Suspicions suspicions;
};

class PtxKernels {
 public:
  PtxKernels() = default;
  PtxKernels(const PtxKernels&) = delete;
  PtxKernels& operator=(const PtxKernels&) = delete;
  virtual ~PtxKernels() = default;

  /// Gives a number for it. Lines in the folder `library` are not the user's. Throws FaultError.
  virtual size_t load(const std::string& ptx, const std::string& library) = 0;
  /// Where a launch's buffer starts on the device. Throws std::length_error if there cannot be so many.
  virtual uint64_t address_of(size_t buffer) const = 0;
  virtual PtxReport run(size_t module, const PtxLaunch& launch) = 0;
};

/// The emulator exports this as "spmdcheck_ptx_kernels".
using MakePtxKernels = PtxKernels*();

}  // namespace spmdcheck::detail
