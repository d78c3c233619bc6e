// args: --op sum --if 'input.dtype == "float32" and input.ndim >= 1 and dim == input.ndim - 1'
// Row sums: each warp adds up its share of a row, and sends it to the output with a reduction.
#include <spmdcheck/kernel.h>

#include <algorithm>

constexpr int kThreads = 64;

__device__ __forceinline__ float load_readonly(const float* p) {
  float x;
  asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(x) : "l"(__cvta_generic_to_global(p)));
  return x;
}

__device__ __forceinline__ float shuffle_down(float x, int by) {
  float y;
  asm volatile("shfl.sync.down.b32 %0, %1, %2, 0x1f, 0xffffffff;" : "=f"(y) : "f"(x), "r"(by));
  return y;
}

__device__ __forceinline__ void reduce_add(float* p, float x) {
  asm volatile("red.relaxed.gpu.global.add.f32 [%0], %1;" ::"l"(__cvta_generic_to_global(p)), "f"(x)
               : "memory");
}

__global__ void __launch_bounds__(kThreads)
    row_sums(float* out, const float* in, int64_t rows, int64_t cols) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    float mine = 0.f;
    for (int64_t c = threadIdx.x; c < cols; c += kThreads) mine += load_readonly(in + row * cols + c);
#pragma unroll
    for (int by = 16; by > 0; by /= 2) mine += shuffle_down(mine, by);
    if (threadIdx.x % 32 == 0) reduce_add(out + row, mine);
  }
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto in = call.input(0);
  const auto out = call.output(0);
  const int64_t rows = out.numel();
  if (rows == 0) return;
  cudaMemsetAsync(out.data<float>(), 0, rows * sizeof(float), call.stream());
  const unsigned blocks = std::min<int64_t>(rows, 4096);
  row_sums<<<blocks, kThreads, 0, call.stream()>>>(out.data<float>(), in.data<float>(), rows, in.size(-1));
}
