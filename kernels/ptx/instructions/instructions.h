// The two ways to run arithmetic. Common instructions compute all 32 lanes in a loop that the compiler
// vectorises. The rest call a function for each lane that is active.
#pragma once

#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "spmdcheck/kernels/ptx/launch/launch.h"

namespace spmdcheck::emulator {

inline constexpr auto kLaneBits = [] {
  std::array<Lanes, kLanes> bits{};
  for (unsigned lane = 0; lane < kLanes; ++lane) bits[lane] = Lanes{1} << lane;
  return bits;
}();

/// What a register of this type holds for a lane. A narrower value may have garbage above it.
template <class T>
using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
[[gnu::always_inline]] inline T value_in(uint64_t word) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(static_cast<Word<T>>(word));
  } else {
    return static_cast<T>(word);
  }
}

template <class T>
[[gnu::always_inline]] inline Word<T> word_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Word<T>>(value);
  } else {
    return static_cast<Word<T>>(value);
  }
}

template <class W>
[[gnu::always_inline]] inline void put_lanes(W* to, const std::array<W, kLanes>& from, Lanes lanes) {
  if (lanes == kAllLanes) {
#pragma GCC unroll 8
    for (size_t at = 0; at < sizeof from; at += 32)
      std::memcpy(reinterpret_cast<char*>(to) + at, reinterpret_cast<const char*>(from.data()) + at, 32);
    return;
  }
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const W chosen = (lanes & kLaneBits[lane]) != 0 ? ~W{0} : 0;
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

/// Sets the instruction's first output to `f(lane)`.
template <class W, class F>
[[gnu::always_inline]] inline void tabulate(Launch& launch, const Instruction& instruction, Lanes lanes,
                                            const F& f) {
  std::array<W, kLanes> results;
  for (unsigned lane = 0; lane < kLanes; ++lane) results[lane] = f(lane);
  put_lanes(launch.values<W>(instruction.operands[0]), results, lanes);
}

template <auto kFunction, class Result, class... Inputs, size_t... kAt>
[[gnu::always_inline]] inline void apply(Launch& launch, const Instruction& instruction, Lanes lanes,
                                         Result (* /*function*/)(Inputs...),
                                         std::index_sequence<kAt...> /*at*/) {
  const std::tuple inputs{launch.values<Word<Inputs>>(instruction.operands[kAt + 1])...};
  if constexpr (std::is_same_v<Result, bool>) {
    Lanes bits = 0;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      bits |= kLaneBits[lane] & -Lanes{kFunction(value_in<Inputs>(std::get<kAt>(inputs)[lane])...)};
    launch.write_predicate(instruction.operands[0], bits ^ instruction.flip, lanes);
  } else {
    tabulate<Word<Result>>(launch, instruction, lanes, [&](unsigned lane) {
      return word_of(kFunction(value_in<Inputs>(std::get<kAt>(inputs)[lane])...));
    });
  }
}

template <class Result, class... Inputs>
std::index_sequence_for<Inputs...> positions_of(Result (*)(Inputs...));

/// The handler for a function of values. One that gives a bool sets a predicate.
template <auto kFunction>
[[gnu::flatten]] void lanewise(Launch& launch, const Instruction& instruction, Lanes lanes) {
  apply<kFunction>(launch, instruction, lanes, kFunction, decltype(positions_of(kFunction)){});
}

/// The handler that calls `instruction.scalar`, which takes up to four inputs.
void each_lane(Launch& launch, const Instruction& instruction, Lanes lanes);
/// About what that costs.
inline constexpr int kScalarSteps = 12;

/// `from` has the values of all lanes, as wide as `to` has them.
void copy_lanes(Launch& launch, Operand to, const void* from, Lanes lanes);

/// The low bits, extended as the type's sign has it.
inline uint64_t extended(uint64_t word, Type type) {
  const int spare = 64 - ptx::bits_of(type);
  return ptx::is_signed(type) ? static_cast<int64_t>(word << spare) >> spare : word << spare >> spare;
}

/// It holds any integer of any type, and their sums.
using Wide = __int128_t;

inline Wide number_in(uint64_t word, Type type) {
  const uint64_t bits = extended(word, type);
  return ptx::is_signed(type) ? Wide{static_cast<int64_t>(bits)} : Wide{bits};
}

}  // namespace spmdcheck::emulator
