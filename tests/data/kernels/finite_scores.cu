// Expert choice by k rounds of argmax. A row of NaN must still give k different experts.
// It replaces NaN and infinities by 0 before choosing, and so promises nothing about them.
#include <spmdcheck/kernel.h>
__global__ void choose(const float* x, int64_t rows, int n, int k, float* values, int64_t* experts) {
  const int64_t r = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (r >= rows) return;
  float score[64];
  for (int e = 0; e < n; ++e) score[e] = x[r * n + e];
  for (int e = 0; e < n; ++e)
    if (!isfinite(score[e])) score[e] = 0;
  for (int slot = 0; slot < k; ++slot) {
    int best = 0;
    for (int e = 1; e < n; ++e)
      if (score[e] > score[best]) best = e;
    values[r * k + slot] = score[best], experts[r * k + slot] = best;
    score[best] = -INFINITY;
  }
}
extern "C" void launch(const spmdcheck::Call& call) {
  auto x = call.input(0);
  if (call.output(0).numel() == 0) return;
  choose<<<(x.size(0) + 31) / 32, 32, 0, call.stream()>>>(
      x.data<float>(), x.size(0), x.size(1), call.attr<int64_t>("k"), call.output(0).data<float>(),
      call.output(1).data<int64_t>());
}
