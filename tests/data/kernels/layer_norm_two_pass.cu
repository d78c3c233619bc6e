// layer_norm in two passes, in float32.
// input.ndim == 2 and 0 not in input.shape'
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <spmdcheck/kernel.h>
#include <cmath>
using T = float;
// One thread for each row.
__global__ void kernel(T* out, const T* in, int64_t rows, int64_t n, const T* w, const T* b, float eps) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  const T* x = in + row * n;
  float mean = 0, var = 0;
  for (int64_t i = 0; i < n; ++i) mean += float(x[i]);
  mean /= n;
  for (int64_t i = 0; i < n; ++i) var += (float(x[i]) - mean) * (float(x[i]) - mean);
  const float rstd = rsqrtf(var / n + eps);
  for (int64_t i = 0; i < n; ++i)
    out[row * n + i] = T((float(x[i]) - mean) * rstd * float(w[i]) + (b ? float(b[i]) : 0.f));
}
extern "C" void launch(const spmdcheck::Call& call) {
  const auto in = call.input(0);
  kernel<<<(in.size(0) + 31) / 32, 32, 0, call.stream()>>>(call.output(0).data<T>(), in.data<T>(), in.size(0),
                                                           in.size(1), call.input(1).data<T>(),
                                                           call.input(2).data<T>(), call.attr<float>("eps"));
}
