// scatter_add on a vector of floats, without the atomic that it needs.
#include <spmdcheck/kernel.h>

__global__ void add_updates(float* out, const int64_t* index, const float* src, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) out[index[i]] += src[i];
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto input = call.input(0);
  const auto index = call.input(1);
  float* out = call.output(0).data<float>();
  cudaMemcpyAsync(out, input.data<float>(), input.numel() * sizeof(float), cudaMemcpyDeviceToDevice,
                  call.stream());
  const int64_t n = index.numel();
  if (n == 0) return;
  add_updates<<<(n + 63) / 64, 64, 0, call.stream()>>>(out, index.data<int64_t>(),
                                                       call.input(2).data<float>(), n);
}
