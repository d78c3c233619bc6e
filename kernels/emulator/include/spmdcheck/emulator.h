// What emulated code calls in the emulator. The headers beside this folder stand in for CUDA's, on top of it.
#pragma once

#include <cstddef>
#include <cstdint>

// Inlined code is reported at the line that called it.
#define SPMDCHECK_INLINE inline __attribute__((always_inline))

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  SPMDCHECK_INLINE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  SPMDCHECK_INLINE constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  SPMDCHECK_INLINE constexpr operator uint3() const { return {x, y, z}; }
  unsigned x, y, z;
};

using cudaStream_t = struct CUstream_st*;

namespace spmdcheck::emulator {

/// Unused space on each side of a shared variable, so that an overrun does not land in the next one.
inline constexpr size_t kSharedGap = size_t{1} << 16;
inline constexpr size_t kUsualSharedBytes = size_t{48} << 10;
inline constexpr size_t kMostSharedBytes = size_t{227} << 10;

struct Grid {
  SPMDCHECK_INLINE Grid(dim3 blocks, dim3 threads, size_t shared_bytes = 0, cudaStream_t /*stream*/ = nullptr)
      : blocks(blocks), threads(threads), shared_bytes(shared_bytes) {}
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes;
};

/// Runs `thread(arguments)` for every thread of the grid, and returns when all are done.
void run_grid(const Grid& grid, const char* name, void (*thread)(const void*), const void* arguments,
              size_t argument_bytes);

/// The arguments of the running kernel's `__launch_bounds__`.
void check_bounds(int most_threads, int least_blocks = 0, int most_blocks_in_cluster = 0);

/// This thread reached its kernel's closing brace, and did not leave by `return`.
void reach_end();

/// `site` tells one barrier in the source from another. Returns how many threads gave true.
int barrier(int site, bool predicate);

enum class WarpOp : uint8_t {
  sync,
  index,
  up,
  down,
  butterfly,
  vote,
  match,
  add,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor
};

/// Waits for the lanes of `mask`. A vote or a match returns a mask of lanes.
uint64_t warp_op(WarpOp op, unsigned mask, uint64_t value, int argument = 0, int width = 32);
unsigned active_mask();

enum class Atomic : uint8_t {
  counts,    ///< an add, say; it races with a plain read
  settles,   ///< a CAS or a max, say; a plain read beforehand is the usual way to use one
  replaces,  ///< an exchange, which needs no earlier value
};

/// No other thread runs between these two calls.
uint64_t begin_atomic(const volatile void* at, int bytes, Atomic kind);
void end_atomic(const volatile void* at, int bytes, uint64_t value);
void fence();
void fence_block();
void pause();
[[noreturn]] void trap();

}  // namespace spmdcheck::emulator
