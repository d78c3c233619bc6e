// args: --op softmax --if 'input.dtype == "float32" and input.ndim >= 1 and dim == input.ndim - 1'
// Softmax with half a warp for each row.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <spmdcheck/kernel.h>

#include <algorithm>
#include <cmath>

namespace cg = cooperative_groups;

constexpr int kThreads = 64;
constexpr int kTile = 16;

__global__ void __launch_bounds__(kThreads)
    softmax_rows(float* __restrict__ out, const float* __restrict__ in, int64_t rows, int64_t cols) {
  const auto tile = cg::tiled_partition<kTile>(cg::this_thread_block());
  const int64_t first = int64_t{blockIdx.x} * tile.meta_group_size() + tile.meta_group_rank();
  const int64_t step = int64_t{gridDim.x} * tile.meta_group_size();
  for (int64_t row = first; row < rows; row += step) {
    const float* x = in + row * cols;
    float top = -INFINITY;
    for (int64_t c = tile.thread_rank(); c < cols; c += tile.size()) top = fmaxf(top, x[c]);
    top = cg::reduce(tile, top, cg::greater<float>());
    float sum = 0.f;
    for (int64_t c = tile.thread_rank(); c < cols; c += tile.size()) sum += expf(x[c] - top);
    sum = cg::reduce(tile, sum, cg::plus<float>());
    for (int64_t c = tile.thread_rank(); c < cols; c += tile.size())
      out[row * cols + c] = expf(x[c] - top) / sum;
  }
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto in = call.input(0);
  if (in.numel() == 0) return;
  const int64_t cols = in.size(-1), rows = in.numel() / cols;
  constexpr int kRowsPerBlock = kThreads / kTile;
  const unsigned blocks = std::min<int64_t>((rows + kRowsPerBlock - 1) / kRowsPerBlock, 4096);
  softmax_rows<<<blocks, kThreads, 0, call.stream()>>>(call.output(0).data<float>(), in.data<float>(), rows,
                                                       cols);
}
