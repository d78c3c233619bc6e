// output = scale * silu(gate) * up, with the largest magnitude of each row as a second output.
#include <spmdcheck/kernel.h>

__global__ void gated(float* out, float* peaks, const float* gate, const float* up, float scale, int64_t n) {
  const int64_t start = blockIdx.x * n;
  float peak = 0;
  for (int64_t i = start + threadIdx.x; i < start + n; i += 32) {
    out[i] = scale * gate[i] / (1 + __expf(-gate[i])) * up[i];
    peak = fmaxf(peak, fabsf(out[i]));
  }
  for (int by = 16; by > 0; by /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, by));
  if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto gate = call.input(0);
  gated<<<gate.size(0), 32, 0, call.stream()>>>(call.output(0).data<float>(), call.output(1).data<float>(),
                                                gate.data<float>(), call.input(1).data<float>(),
                                                call.attr<float>("scale"), gate.size(1));
}
