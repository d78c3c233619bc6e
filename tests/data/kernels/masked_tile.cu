// Online softmax over tiles of 1,024 logits. A leading tile that is all -inf must add nothing.
#include <spmdcheck/kernel.h>
constexpr int kTile = 1024;
__global__ void rows(const float* x, float* y, int64_t n) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float top = -INFINITY, total = 0;
  for (int64_t at = 0; at < n; at += kTile) {
    const int64_t end = at + kTile < n ? at + kTile : n;
    float here = -INFINITY, part = 0;
    for (int64_t i = at + threadIdx.x; i < end; i += 32) here = x[i] > here || isnan(x[i]) ? x[i] : here;
    for (int s = 16; s; s /= 2) {
      float o = __shfl_xor_sync(~0u, here, s);
      here = o > here || isnan(o) ? o : here;
    }
    if (here == -INFINITY) continue;
    const float next = fmaxf(top, here);
    for (int64_t i = at + threadIdx.x; i < end; i += 32) part += expf(x[i] - next);
    for (int s = 16; s; s /= 2) part += __shfl_xor_sync(~0u, part, s);
    total = total * expf(top - next) + part, top = next;
  }
  for (int64_t i = threadIdx.x; i < n; i += 32) y[i] = expf(x[i] - top) / total;
}
extern "C" void launch(const spmdcheck::Call& call) {
  auto x = call.input(0);
  if (x.numel() == 0) return;
  rows<<<x.numel() / x.size(-1), 32, 0, call.stream()>>>(x.data<float>(), call.output(0).data<float>(),
                                                         x.size(-1));
}
