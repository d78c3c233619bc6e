// Barriers, warp operations and atomics.
#pragma once

#include <type_traits>

#include "emulator.h"

// The emulator sets these as it switches threads, so to any one thread they are constants.
// The sizes are no dim3, whose constructor would have the compiler treat every read as one to be checked.
extern __thread const uint3 threadIdx __attribute__((tls_model("initial-exec")));
extern __thread const uint3 blockIdx __attribute__((tls_model("initial-exec")));
extern __thread const uint3 blockDim __attribute__((tls_model("initial-exec")));
extern __thread const uint3 gridDim __attribute__((tls_model("initial-exec")));
inline constexpr int warpSize = 32;

namespace spmdcheck::emulator {

template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) == 8, uint64_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>>;

template <class T>
SPMDCHECK_INLINE uint64_t to_bits(T value) {
  return __builtin_bit_cast(BitsOf<T>, value);
}
template <class T>
SPMDCHECK_INLINE T from_bits(uint64_t bits) {
  return __builtin_bit_cast(T, static_cast<BitsOf<T>>(bits));
}

/// CUDA has no overloads for integers narrower than int, so those are promoted.
template <class T>
using Shuffled = std::conditional_t<sizeof(T) < 4 && (std::is_integral_v<T> || std::is_enum_v<T>), int, T>;

template <class T>
SPMDCHECK_INLINE Shuffled<T> exchange(WarpOp op, unsigned mask, T value, int argument = 0, int width = 32) {
  return from_bits<Shuffled<T>>(warp_op(op, mask, to_bits<Shuffled<T>>(value), argument, width));
}

template <class T, class Update>
SPMDCHECK_INLINE T atomic(T* at, Atomic kind, Update update) {
  const T old = from_bits<T>(begin_atomic(at, sizeof(T), kind));
  end_atomic(at, sizeof(T), to_bits<T>(update(old)));
  return old;
}

SPMDCHECK_INLINE int barrier_and(int site, bool predicate) { return barrier(site, !predicate) == 0; }

}  // namespace spmdcheck::emulator

SPMDCHECK_INLINE void spmdcheck_syncthreads(int site) { spmdcheck::emulator::barrier(site, false); }

#define __syncthreads() spmdcheck_syncthreads(__COUNTER__)
#define __syncthreads_count(...) ::spmdcheck::emulator::barrier(__COUNTER__, (__VA_ARGS__))
#define __syncthreads_or(...) static_cast<int>(__syncthreads_count(__VA_ARGS__) != 0)
#define __syncthreads_and(...) ::spmdcheck::emulator::barrier_and(__COUNTER__, (__VA_ARGS__))

SPMDCHECK_INLINE void __threadfence() { spmdcheck::emulator::fence(); }
SPMDCHECK_INLINE void __threadfence_block() { spmdcheck::emulator::fence_block(); }
SPMDCHECK_INLINE void __threadfence_system() { spmdcheck::emulator::fence(); }
SPMDCHECK_INLINE void __nanosleep(unsigned) { spmdcheck::emulator::pause(); }
[[noreturn]] SPMDCHECK_INLINE void __trap() { spmdcheck::emulator::trap(); }
SPMDCHECK_INLINE unsigned __activemask() { return spmdcheck::emulator::active_mask(); }

SPMDCHECK_INLINE void __syncwarp(unsigned mask = 0xffffffff) {
  spmdcheck::emulator::warp_op(spmdcheck::emulator::WarpOp::sync, mask, 0);
}

#define SPMDCHECK_SHUFFLE(name, op)                                                                  \
  template <class T>                                                                                 \
  SPMDCHECK_INLINE auto name(unsigned mask, T value, int lane, int width = 32) {                     \
    return spmdcheck::emulator::exchange(spmdcheck::emulator::WarpOp::op, mask, value, lane, width); \
  }
SPMDCHECK_SHUFFLE(__shfl_sync, index)
SPMDCHECK_SHUFFLE(__shfl_up_sync, up)
SPMDCHECK_SHUFFLE(__shfl_down_sync, down)
SPMDCHECK_SHUFFLE(__shfl_xor_sync, butterfly)

SPMDCHECK_INLINE unsigned __ballot_sync(unsigned mask, int predicate) {
  return spmdcheck::emulator::warp_op(spmdcheck::emulator::WarpOp::vote, mask, predicate != 0);
}
SPMDCHECK_INLINE int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
SPMDCHECK_INLINE int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
SPMDCHECK_INLINE int __uni_sync(unsigned mask, int predicate) {
  return __all_sync(mask, predicate) | !__any_sync(mask, predicate);
}

template <class T>
SPMDCHECK_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  using namespace spmdcheck::emulator;
  return warp_op(WarpOp::match, mask, to_bits<Shuffled<T>>(value));
}
template <class T>
SPMDCHECK_INLINE unsigned __match_all_sync(unsigned mask, T value, int* all) {
  const unsigned peers = __match_any_sync(mask, value);
  *all = peers == __ballot_sync(mask, 1);
  return *all ? mask : 0;
}

// Values go as int64, which orders both int and unsigned.
#define SPMDCHECK_REDUCE(name, op, T)                                                         \
  SPMDCHECK_INLINE T name(unsigned mask, T value) {                                           \
    return static_cast<T>(                                                                    \
        spmdcheck::emulator::warp_op(spmdcheck::emulator::WarpOp::op, mask, int64_t{value})); \
  }
SPMDCHECK_REDUCE(__reduce_add_sync, add, int)
SPMDCHECK_REDUCE(__reduce_add_sync, add, unsigned)
SPMDCHECK_REDUCE(__reduce_min_sync, min, int)
SPMDCHECK_REDUCE(__reduce_min_sync, min, unsigned)
SPMDCHECK_REDUCE(__reduce_max_sync, max, int)
SPMDCHECK_REDUCE(__reduce_max_sync, max, unsigned)
SPMDCHECK_REDUCE(__reduce_and_sync, bit_and, unsigned)
SPMDCHECK_REDUCE(__reduce_or_sync, bit_or, unsigned)
SPMDCHECK_REDUCE(__reduce_xor_sync, bit_xor, unsigned)

// Only for the types that CUDA has them for: what would not build with nvcc should not build here.
#define SPMDCHECK_ATOMIC(name, T, kind, result)                               \
  SPMDCHECK_INLINE T name(T* at, T value) {                                   \
    return spmdcheck::emulator::atomic(at, spmdcheck::emulator::Atomic::kind, \
                                       [=](T old) -> T { return result; });   \
  }                                                                           \
  SPMDCHECK_INLINE T name##_block(T* at, T value) { return name(at, value); } \
  SPMDCHECK_INLINE T name##_system(T* at, T value) { return name(at, value); }

#define SPMDCHECK_CAS(T)                                                                                    \
  SPMDCHECK_INLINE T atomicCAS(T* at, T expected, T value) {                                                \
    return spmdcheck::emulator::atomic(at, spmdcheck::emulator::Atomic::settles,                            \
                                       [=](T old) { return old == expected ? value : old; });               \
  }                                                                                                         \
  SPMDCHECK_INLINE T atomicCAS_block(T* at, T expected, T value) { return atomicCAS(at, expected, value); } \
  SPMDCHECK_INLINE T atomicCAS_system(T* at, T expected, T value) { return atomicCAS(at, expected, value); }

#define SPMDCHECK_ORDER_ATOMICS(T)                                   \
  SPMDCHECK_ATOMIC(atomicMin, T, settles, value < old ? value : old) \
  SPMDCHECK_ATOMIC(atomicMax, T, settles, value > old ? value : old) \
  SPMDCHECK_ATOMIC(atomicAnd, T, settles, (old & value))             \
  SPMDCHECK_ATOMIC(atomicOr, T, settles, old | value)                \
  SPMDCHECK_ATOMIC(atomicXor, T, counts, old ^ value)

#define SPMDCHECK_NUMBER_ATOMICS(T)                   \
  SPMDCHECK_ATOMIC(atomicAdd, T, counts, old + value) \
  SPMDCHECK_ATOMIC(atomicExch, T, replaces, (static_cast<void>(old), value))

SPMDCHECK_NUMBER_ATOMICS(int)
SPMDCHECK_NUMBER_ATOMICS(unsigned)
SPMDCHECK_NUMBER_ATOMICS(unsigned long long)
SPMDCHECK_NUMBER_ATOMICS(float)
SPMDCHECK_ORDER_ATOMICS(int)
SPMDCHECK_ORDER_ATOMICS(unsigned)
SPMDCHECK_ORDER_ATOMICS(long long)
SPMDCHECK_ORDER_ATOMICS(unsigned long long)
SPMDCHECK_CAS(int)
SPMDCHECK_CAS(unsigned)
SPMDCHECK_CAS(unsigned short)
SPMDCHECK_CAS(unsigned long long)
SPMDCHECK_ATOMIC(atomicAdd, double, counts, old + value)
SPMDCHECK_ATOMIC(atomicSub, int, counts, old - value)
SPMDCHECK_ATOMIC(atomicSub, unsigned, counts, old - value)
SPMDCHECK_ATOMIC(atomicInc, unsigned, counts, old >= value ? 0 : old + 1)
SPMDCHECK_ATOMIC(atomicDec, unsigned, counts, old == 0 || old > value ? value : old - 1)
