// Which accesses are bound to come before which others, as PTX's memory model has it.
#pragma once

#include <unordered_map>

#include "spmdcheck/kernels/analysis/memory/memory.h"

namespace spmdcheck::emulator {

struct Block;
struct Warp;

/// All that a thread, a warp or a block did before a time.
struct Past {
  uint64_t who;
  Time time;
};
/// Sorted, and never changed. Null is nothing.
using Knowledge = std::shared_ptr<const std::vector<Past>>;

/// What fences and atomics have ordered for a thread.
struct ThreadOrder {
  /// It comes before all that the thread does.
  Knowledge acquired;
  /// The thread has read the write that released it. It comes before the thread's strong accesses, and before
  /// its others once it runs a fence.
  Knowledge seen;
  Knowledge seen_in_block;
  /// What a strong write of the thread's would release, by its last fence of each scope.
  Knowledge fenced;
  Knowledge fenced_in_block;

  bool operator==(const ThreadOrder&) const = default;
};

/// What a thread learns by reading an address.
struct Release {
  Knowledge to_device;
  /// By the serial number of the block that it was released to.
  std::unordered_map<uint64_t, Knowledge> to_blocks;
};

/// What a strong write replaced, which other threads may go on seeing for a while.
struct Replaced {
  std::array<std::byte, 16> before;
  std::array<std::byte, 16> after;
  size_t bytes;
  bool was_written;
  Access writer;
};

/// Of the strong writes to global memory, or to one block's shared memory. Both are by address.
struct StrongWrites {
  std::unordered_map<uint64_t, Release> released;
  std::unordered_map<uint64_t, Replaced> replaced;
};

/// When the lanes of a warp last met.
struct Meetings {
  using Pairs = std::array<std::array<Time, kLanes>, kLanes>;
  Time all = 0;
  std::unique_ptr<Pairs> pairs;

  Time of(unsigned a, unsigned b) const {
    return pairs ? std::max(all, (*pairs)[a % kLanes][b % kLanes]) : all;
  }
  void record_part(Lanes lanes, Time now);
};

/// Whether an earlier access comes first in every schedule, for this thread of the running block. A read is
/// also bound to come before a write that `overwrites` it if its value has been used.
bool is_ordered(const Launch& launch, unsigned thread, Access earlier, bool is_strong, bool overwrites);
/// The serial number of the block that was running then.
uint64_t block_at(const Launch& launch, Time time);

// These are for lanes or threads of the running block.
void fence(Launch& launch, Lanes lanes, Scope scope);
void acquire(Launch& launch, unsigned thread, const Instruction& how, uint64_t at);
/// An update passes on what earlier writes released.
void release(Launch& launch, unsigned thread, const Instruction& how, uint64_t at, bool is_update);
/// For lanes that meet in a warp operation.
void share_in_warp(Launch& launch, Warp& warp, Lanes lanes);
/// For a barrier of all threads.
void share_in_block(Launch& launch);
/// For a barrier of some: what these lanes bring to it, and what they take away.
void bring_to_barrier(Launch& launch, Warp& warp, Lanes lanes, Knowledge& brought);
void take_from_barrier(Launch& launch, Warp& warp, Lanes lanes, const Knowledge& brought);

/// Comes before a strong write of `after`.
void note_replaced(Launch& launch, unsigned thread, const Instruction& how, uint64_t at,
                   const std::byte* before, const std::byte* after, size_t bytes, bool was_written);
/// What a strong load sees: `now`, or at times what an unfenced write replaced.
const std::byte* visible_value(Launch& launch, unsigned thread, const Instruction& how, uint64_t at,
                               const std::byte* now, size_t bytes);

}  // namespace spmdcheck::emulator
