// args: --op mm --if 'input.dtype == "float16"'
// A half-precision product on tensor cores, one warp for each 16 x 16 tile, at any sizes.
#include <cuda_fp16.h>
#include <mma.h>
#include <spmdcheck/kernel.h>

#include <algorithm>

namespace wmma = nvcuda::wmma;

constexpr int kTile = 16;

__global__ void __launch_bounds__(32)
    product(__half* __restrict__ out, const __half* __restrict__ a, const __half* __restrict__ b, int64_t m,
            int64_t n, int64_t k, int64_t tiles_across, int64_t tiles) {
  __shared__ __align__(32) __half a_tile[kTile * kTile];
  __shared__ __align__(32) __half b_tile[kTile * kTile];
  __shared__ __align__(32) float c_tile[kTile * kTile];
  const __half zero = __float2half(0.f);
  for (int64_t t = blockIdx.x; t < tiles; t += gridDim.x) {
    const int64_t row0 = t / tiles_across * kTile, col0 = t % tiles_across * kTile;
    wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> acc;
    wmma::fill_fragment(acc, 0.f);
    const int64_t steps = (k + kTile - 1) / kTile;
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t k0 = step * kTile;
      for (int i = threadIdx.x; i < kTile * kTile; i += 32) {
        const int r = i / kTile, c = i % kTile;
        a_tile[i] = row0 + r < m && k0 + c < k ? a[(row0 + r) * k + k0 + c] : zero;
        b_tile[i] = k0 + r < k && col0 + c < n ? b[(k0 + r) * n + col0 + c] : zero;
      }
      __syncwarp();
      wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, __half, wmma::row_major> a_part;
      wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, __half, wmma::row_major> b_part;
      wmma::load_matrix_sync(a_part, a_tile, kTile);
      wmma::load_matrix_sync(b_part, b_tile, kTile);
      wmma::mma_sync(acc, a_part, b_part, acc);
      __syncwarp();
    }
    wmma::store_matrix_sync(c_tile, acc, kTile, wmma::mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < kTile * kTile; i += 32) {
      const int r = i / kTile, c = i % kTile;
      if (row0 + r < m && col0 + c < n) out[(row0 + r) * n + col0 + c] = __float2half(c_tile[i]);
    }
    __syncwarp();
  }
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto a = call.input(0), b = call.input(1), out = call.output(0);
  if (out.numel() == 0) return;
  const int64_t m = a.size(0), k = a.size(1), n = b.size(1);
  const int64_t across = (n + kTile - 1) / kTile, tiles = across * ((m + kTile - 1) / kTile);
  const unsigned blocks = std::min<int64_t>(tiles, 65536);
  product<<<blocks, 32, 0, call.stream()>>>(out.data<__half>(), a.data<__half>(), b.data<__half>(), m, n, k,
                                            across, tiles);
}
