// args: --op embedding --if 'weight.dtype == "float32" and indices.dtype == "int64"'
// An embedding lookup. A table of 262,144 x 16,384 has 2^32 elements.
#include <spmdcheck/kernel.h>

#include <algorithm>

__global__ void look_up(float* __restrict__ out, const float* __restrict__ table,
                        const int64_t* __restrict__ ids, int64_t tokens, int64_t width) {
  for (int64_t token = blockIdx.x; token < tokens; token += gridDim.x) {
    const int64_t start = ids[token] * width;
    for (int64_t c = threadIdx.x; c < width; c += blockDim.x) out[token * width + c] = table[start + c];
  }
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto table = call.input(0), ids = call.input(1), out = call.output(0);
  if (out.numel() == 0) return;
  const unsigned blocks = std::min<int64_t>(ids.numel(), 4096);
  look_up<<<blocks, 64, 0, call.stream()>>>(out.data<float>(), table.data<float>(), ids.data<int64_t>(),
                                            ids.numel(), table.size(1));
}
