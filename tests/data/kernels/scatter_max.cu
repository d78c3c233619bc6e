// scatter_reduce on a vector, for amax.
#include <spmdcheck/kernel.h>

__device__ float larger(float a, float b) { return b > a || isnan(b) ? b : a; }

/// Threads that collide store the same value.
__global__ void forget_self(float* out, const int64_t* index, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) out[index[i]] = -INFINITY;
}

__global__ void take_max(float* out, const int64_t* index, const float* src, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int* word = reinterpret_cast<int*>(out + index[i]);
  int seen = *word;
  int expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, __float_as_int(larger(__int_as_float(expected), src[i])));
  } while (seen != expected);
}

extern "C" void launch(const spmdcheck::Call& call) {
  float* out = call.output(0).data<float>();
  const int64_t* index = call.input(1).data<int64_t>();
  const int64_t n = call.input(1).numel();
  cudaMemcpy(out, call.input(0).data<float>(), call.input(0).numel() * sizeof(float),
             cudaMemcpyDeviceToDevice);
  if (n == 0) return;
  if (!call.attr<bool>("include_self")) forget_self<<<(n + 63) / 64, 64>>>(out, index, n);
  take_max<<<(n + 63) / 64, 64>>>(out, index, call.input(2).data<float>(), n);
}
