// The largest k of a vector, by k rounds of a warp's argmax. Ties go to the highest index, and where any
// order will do, the least comes first.
#include <spmdcheck/kernel.h>

__device__ bool beats(float a, int i, float b, int j) {
  if (i < 0 || j < 0) return i >= 0;
  return isnan(a) ? !isnan(b) || i > j : a > b || (a == b && i > j);
}

__global__ void select(const float* x, int n, int k, bool sorted, bool* taken, float* values,
                       int64_t* indices) {
  for (int round = 0; round < k; ++round) {
    float best = -INFINITY;
    int at = -1;
    for (int i = threadIdx.x; i < n; i += 32) {
      if (!taken[i] && beats(x[i], i, best, at)) best = x[i], at = i;
    }
    for (int step = 16; step > 0; step /= 2) {
      const float other = __shfl_xor_sync(0xffffffff, best, step);
      const int other_at = __shfl_xor_sync(0xffffffff, at, step);
      if (beats(other, other_at, best, at)) best = other, at = other_at;
    }
    if (threadIdx.x == 0) {
      if (at >= 0) taken[at] = true;
      values[sorted ? round : k - 1 - round] = best;
      indices[sorted ? round : k - 1 - round] = at;
    }
    __syncwarp();
  }
}

extern "C" void launch(const spmdcheck::Call& call) {
  const int n = call.input(0).numel();
  bool* taken;
  cudaMalloc(&taken, n);
  cudaMemset(taken, 0, n);
  select<<<1, 32>>>(call.input(0).data<float>(), n, call.attr<int>("k"), call.attr<bool>("sorted"), taken,
                    call.output(0).data<float>(), call.output(1).data<int64_t>());
  cudaFree(taken);
}
