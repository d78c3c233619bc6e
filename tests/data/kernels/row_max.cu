// The greatest element of a vector. It promises nothing about NaN.
#include <spmdcheck/kernel.h>

__global__ void greatest(const float* x, int64_t n, float* out) {
  __shared__ float best[64];
  float own = -INFINITY;
  for (int64_t i = threadIdx.x; i < n; i += 64) own = fmaxf(own, x[i]);
  best[threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int i = 1; i < 64; ++i) own = fmaxf(own, best[i]);
  *out = own;
}

extern "C" void launch(const spmdcheck::Call& call) {
  greatest<<<1, 64>>>(call.input(0).data<float>(), call.input(0).numel(), call.output(0).data<float>());
}
