// What all the kernels share: launching, scratch memory, and the dtypes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "spmdcheck/kernels/backend/kernel_set.h"

namespace spmdcheck::cuda {

using namespace detail;

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;
inline constexpr int kBlock = 256;

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

__host__ __device__ constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class T>
__host__ __device__ constexpr T least(T a, T b) {
  return b < a ? b : a;
}

class Stream {
 public:
  explicit Stream(cudaStream_t stream) : stream_(stream) {
    int device = 0;
    check(cudaGetDevice(&device));
    check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, device));
  }

  operator cudaStream_t() const { return stream_; }

  /// Runs a kernel that has work for `blocks` blocks. The grid is no larger than keeps the device busy, so
  /// every kernel loops over its work.
  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), int64_t blocks, int threads, size_t shared_bytes,
              const Arguments&... arguments) const {
    constexpr int64_t kBlocksEach = 16;
    if (blocks == 0) return;
    const auto grid = static_cast<unsigned>(least(blocks, kBlocksEach * multiprocessors_));
    kernel<<<grid, threads, shared_bytes, stream_>>>(arguments...);
    check(cudaGetLastError());
  }

  /// The same, for a kernel with work for `count` threads.
  template <class Kernel, class... Arguments>
  void for_each(Kernel kernel, int64_t count, const Arguments&... arguments) const {
    launch(kernel, ceil_div(count, kBlock), threads_for(count), 0, arguments...);
  }

  /// Whole warps, up to a block.
  static int threads_for(int64_t count) {
    return static_cast<int>(least<int64_t>(ceil_div(count + (count == 0), kWarp) * kWarp, kBlock));
  }

 private:
  cudaStream_t stream_;
  int multiprocessors_ = 0;
};

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }
__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % kWarp); }

/// Device memory that lasts until the work queued before its destructor is done. Null if empty.
template <class T>
class Scratch {
 public:
  Scratch(int64_t count, cudaStream_t stream) : stream_(stream) {
    if (count > 0) check(cudaMallocAsync(&data_, count * sizeof(T), stream));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) cudaFreeAsync(data_, stream_);
  }

  T* get() const { return data_; }

 private:
  T* data_ = nullptr;
  cudaStream_t stream_;
};

template <class T>
T* data_of(const Piece& piece) {
  return static_cast<T*>(piece.data);
}

/// Calls `f` with a value of the type of a float32 or bfloat16 tensor.
template <class F>
void with_float(DType dtype, const F& f) {
  if (dtype == DType::float32) return f(float{});
  if (dtype == DType::bfloat16) return f(__nv_bfloat16{});
  throw Declined("a tensor");
}

/// The same, and for int64.
template <class F>
void with_number(DType dtype, const F& f) {
  if (dtype == DType::int64) return f(int64_t{});
  with_float(dtype, f);
}

/// For kernels that only move and order values: an unsigned integer of the same width.
template <class F>
void with_word(DType dtype, const F& f) {
  with_number(dtype, [&](auto value) {
    constexpr size_t kBytes = sizeof value;
    f(std::conditional_t < kBytes == 8, uint64_t, std::conditional_t < kBytes == 4, uint32_t, uint16_t >> {});
  });
}

/// The lanes of a tensor along one dim, as in core's Lanes.
struct LaneLayout {
  int64_t count;
  int64_t size;
  int64_t inner;

  static LaneLayout of(const Piece& piece, int dim) {
    const Lanes lanes(piece.shape, dim);
    return {lanes.count(), lanes.size, lanes.inner};
  }
  /// The offset of a lane's first element. The next ones follow `inner` apart.
  __device__ int64_t start(int64_t lane) const { return lane / inner * size * inner + lane % inner; }
};

}  // namespace spmdcheck::cuda
