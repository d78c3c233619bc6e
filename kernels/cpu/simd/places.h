// From indices to addresses. With these found a vector at a time, the loops that move values have no branch.
#pragma once

#include <cstdint>

namespace spmdcheck::cpu {

struct Indices {
  const void* data;
  /// int64, or else int32.
  bool wide;
  int64_t stride;

  int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i * stride]
                : static_cast<const int32_t*>(data)[i * stride];
  }
};

/// Elements that are turned aside take this many cells in turn, so that none waits for the one before.
inline constexpr int kSpareCells = 16;
inline constexpr int64_t kNoSlot = -1;

/// Element i with the index `first + slot` goes to `base + slot * slot_bytes + i * step_bytes`.
struct Window {
  uintptr_t base = 0;
  int64_t first = 0;
  int64_t slots = 0;
  int64_t slot_bytes = 0;
  int64_t step_bytes = 0;
  /// A power of two.
  int64_t cell_bytes = 0;
  /// The spare cells for indices that are not among the slots.
  uintptr_t outside = 0;
  /// A slot that has spare cells of its own.
  int64_t hot = kNoSlot;
  uintptr_t hot_cells = 0;
};

void locate(const Indices& indices, int64_t count, const Window& window, uintptr_t* places);

/// Of contiguous indices. Meanwhile it prefetches as many from `next`.
bool all_equal(const Indices& indices, int64_t count, const void* next);

const char* instruction_set();
bool pass_over_instruction_sets(int count);

}  // namespace spmdcheck::cpu
