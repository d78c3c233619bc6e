// sort of a vector: each element counts those that come before it.
#include <spmdcheck/kernel.h>

__device__ unsigned key_of(float value, bool descending) {
  unsigned bits = __float_as_uint(value);
  if (value == 0) bits = 0;
  if (isnan(value)) bits = 0x7fffffff;
  const unsigned key = bits >> 31 ? ~bits : bits | 0x80000000;
  return descending ? ~key : key;
}

__global__ void place(const float* x, int n, bool descending, bool stable, float* values, int64_t* indices) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const unsigned own = key_of(x[i], descending);
  int before = 0;
  for (int j = 0; j < n; ++j) {
    const unsigned other = key_of(x[j], descending);
    // Where it need not be stable, it is not.
    before += other < own || (other == own && (stable ? j < i : j > i));
  }
  values[before] = x[i];
  indices[before] = i;
}

extern "C" void launch(const spmdcheck::Call& call) {
  const int n = call.input(0).numel();
  if (n == 0) return;
  place<<<(n + 255) / 256, 256>>>(call.input(0).data<float>(), n, call.attr<bool>("descending"),
                                  call.attr<bool>("stable"), call.output(0).data<float>(),
                                  call.output(1).data<int64_t>());
}
