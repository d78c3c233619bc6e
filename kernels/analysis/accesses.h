// Judges every access to memory: its bounds, its races, and whether it reads garbage.
#pragma once

#include "spmdcheck/kernels/ptx/launch/launch.h"

namespace spmdcheck::emulator {

enum class Use : uint8_t { load, store, update };

using Addresses = std::array<uint64_t, kLanes>;

/// The generic address of each lane, from an instruction's input and its offset.
Addresses addresses_of(const Launch& launch, const Instruction& instruction, size_t input = 0);

/// Where the bytes of each lane are.
struct Located {
  std::array<std::byte*, kLanes> data;
  /// Lanes whose bytes nothing had written.
  Lanes unwritten = 0;
  /// Stores that race unless they change nothing, as when many threads set a flag.
  Lanes suspect = 0;
  std::array<Access, kLanes> rivals;
};

/// Fails at the first fault. `bytes` is a power of two, and the alignment too.
template <Use kUse>
void locate(Launch& launch, const Instruction& instruction, const Addresses& addresses, Lanes lanes,
            unsigned bytes, Located& located);

/// Stores one lane's bytes where `locate` found room for them.
void store_lane(Launch& launch, const Instruction& instruction, const Addresses& addresses,
                const Located& located, unsigned lane, const void* from, unsigned bytes);

/// For the current work of a stream, which uses these bytes as a whole.
void use_range(Rank& rank, Range range, size_t bytes, bool writes);

}  // namespace spmdcheck::emulator
