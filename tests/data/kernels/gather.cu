// gather on a vector. Each thread fetches the element that its mirror image in the block will write.
#include <spmdcheck/kernel.h>

constexpr int kThreads = 128;

__global__ void gather(const float* input, const int64_t* index, float* out, int64_t n) {
  __shared__ float tile[kThreads];
  const int64_t first = int64_t{blockIdx.x} * kThreads;
  const int mirror = kThreads - 1 - threadIdx.x;
  if (first + mirror < n) tile[mirror] = input[index[first + mirror]];
  __syncthreads();
  if (first + threadIdx.x < n) out[first + threadIdx.x] = tile[threadIdx.x];
}

extern "C" void launch(const spmdcheck::Call& call) {
  const int64_t n = call.output(0).numel();
  const int64_t blocks = (n + kThreads - 1) / kThreads;
  if (n == 0) return;
  gather<<<blocks, kThreads, 0, call.stream()>>>(call.input(0).data<float>(), call.input(1).data<int64_t>(),
                                                 call.output(0).data<float>(), n);
}
