// args: --op sum --if 'input.dtype == "float32" and input.ndim == 1'
// The sum of a vector in one launch: the block that finishes last adds up the partial sums.
#include <spmdcheck/kernel.h>

#include <algorithm>

constexpr int kThreads = 128;

// The result is thread 0's. Every thread of the block must call it.
__device__ float block_sum(float x) {
  __shared__ float warps[kThreads / 32];
  for (int by = 16; by > 0; by /= 2) x += __shfl_xor_sync(0xffffffffu, x, by);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = x;
  __syncthreads();
  float total = 0.f;
  if (threadIdx.x == 0) {
    for (const float each : warps) total += each;
  }
  __syncthreads();
  return total;
}

__global__ void __launch_bounds__(kThreads) sum_all(float* out, volatile float* partials, unsigned* finished,
                                                    const float* __restrict__ in, int64_t n) {
  __shared__ bool is_last;
  const int64_t step = int64_t{gridDim.x} * kThreads;
  float mine = 0.f;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < n; i += step) mine += in[i];
  mine = block_sum(mine);
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = mine;
    __threadfence();
    is_last = atomicAdd(finished, 1u) == gridDim.x - 1;
    if (is_last) __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  mine = 0.f;
  for (unsigned b = threadIdx.x; b < gridDim.x; b += kThreads) mine += partials[b];
  mine = block_sum(mine);
  if (threadIdx.x == 0) *out = mine;
}

extern "C" void launch(const spmdcheck::Call& call) {
  const int64_t n = call.input(0).numel();
  const float* in = call.input(0).data<float>();
  float* out = call.output(0).data<float>();
  const cudaStream_t stream = call.stream();
  const unsigned blocks = std::clamp<int64_t>((n + kThreads - 1) / kThreads, 1, 256);
  float* partials = nullptr;
  unsigned* finished = nullptr;
  cudaMallocAsync(reinterpret_cast<void**>(&partials), blocks * sizeof(float), stream);
  cudaMallocAsync(reinterpret_cast<void**>(&finished), sizeof(unsigned), stream);
  cudaMemsetAsync(finished, 0, sizeof(unsigned), stream);
  sum_all<<<blocks, kThreads, 0, stream>>>(out, partials, finished, in, n);
  cudaFreeAsync(partials, stream);
  cudaFreeAsync(finished, stream);
}
