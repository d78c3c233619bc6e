// One small kernel for each thing that the emulator offers. Each asserts what CUDA's manual promises.
#include <cuda.h>
#include <math_constants.h>
#include <spmdcheck/kernel.h>

#include <algorithm>
#include <memory>
#include <vector>

#define LAUNCH(kernel, threads, ...) kernel<<<1, threads>>>(__VA_ARGS__)

constexpr unsigned kAll = 0xffffffff;

namespace shapes {

template <int Scale, class T>
__global__ void __launch_bounds__(64) number(T* __restrict__ out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned i = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[i] = Scale * i;
}

}  // namespace shapes

__global__ void shuffles() {
  const int lane = threadIdx.x % warpSize;
  assert(__shfl_sync(kAll, lane, 5) == 5);
  assert(__shfl_sync(kAll, lane, 9, 8) == lane / 8 * 8 + 1);
  assert(__shfl_up_sync(kAll, lane, 3, 16) == (lane % 16 < 3 ? lane : lane - 3));
  assert(__shfl_down_sync(kAll, lane + 0.5, 3, 16) == (lane % 16 > 12 ? lane : lane + 3) + 0.5);
  assert(__shfl_xor_sync(kAll, int64_t{lane} << 40, 7) == int64_t{lane ^ 7} << 40);
  assert(__ballot_sync(kAll, lane % 2) == 0xaaaaaaaa);
  assert(__any_sync(kAll, lane == 3) && !__all_sync(kAll, lane > 0));
  assert(__match_any_sync(kAll, lane / 4) == 0xfU << lane / 4 * 4);
  assert(__reduce_add_sync(kAll, lane) == 496 && __reduce_min_sync(kAll, lane - 9) == -9);
  const unsigned low = __ballot_sync(kAll, lane < 10);
  if (lane < 10) {
    assert(__activemask() >> lane & 1);
    int same = 0;
    assert(__match_all_sync(low, 7, &same) == low && same);
  }
  assert(__syncthreads_count(lane == 0) == 2 && __syncthreads_or(threadIdx.x == 63) &&
         !__syncthreads_and(lane));
}

struct Padded {
  char tag;
  double value;
};

template <class T, int Size>
__global__ void shared_memory(int early) {
  __shared__ T a[Size][2], b;
  static __shared__ __align__(16) Padded padded;
  extern __shared__ __align__(8) unsigned char raw[];
  if (threadIdx.x >= early) return;
  a[threadIdx.x][1] = threadIdx.x;
  [] { raw[threadIdx.x] = threadIdx.x; }();
  b = 3;
  if (threadIdx.x == 0) padded.tag = 1, padded.value = 2;
  __syncthreads();
  const int other = early - 1 - threadIdx.x;
  const Padded copy = padded;
  assert([=] { return a[other][1]; }() == other && raw[other] == other && b == 3 && copy.value == 2);
}

struct Totals {
  int sum, low, high, bits;
  unsigned wrapped;
  unsigned long long wide;
  float real;
  __half half;
  __nv_bfloat16 brain;
};

__global__ void atomics(Totals* totals) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&totals->sum, i);
  atomicMin(&totals->low, -i);
  atomicMax(&totals->high, i);
  atomicOr(&totals->bits, 1 << i % 8);
  atomicInc(&totals->wrapped, 9);
  atomicAdd(&totals->wide, 1ULL << 40);
  atomicAdd(&totals->real, 0.5F);
  atomicAdd(&totals->half, __float2half(1));
  atomicAdd(&totals->brain, __float2bfloat16(1));
}

__device__ unsigned finished = 0;
__device__ int lock = 0;
__constant__ int weight;

/// A lock, and the last block to finish reading what the others wrote: both are ordered by fences.
__global__ void fences(int* parts, int* out) {
  while (atomicCAS(&lock, 0, 1) != 0) {
  }
  __threadfence();
  out[1] += weight;
  __threadfence();
  atomicExch(&lock, 0);
  if (threadIdx.x == 5) parts[blockIdx.x] = blockIdx.x;
  __threadfence();
  __syncthreads();
  if (threadIdx.x != 0 || atomicInc(&finished, gridDim.x - 1) != gridDim.x - 1) return;
  for (unsigned i = 0; i < gridDim.x; ++i) out[0] += parts[i];
}

__global__ void numbers(const float4* packs, float* absent, int given = 4) {
  assert(absent == nullptr && given == 4 && __ldg(packs).w == 0);
  assert(__half2float(__float2half(65520)) == CUDART_INF_F && __bfloat162float(__float2bfloat16(257)) == 256);
  assert(__high2float(__hadd2(__floats2half2_rn(1, 2), __floats2half2_rn(3, 4))) == 6);
  assert(__byte_perm(0x33221100, 0x77665544, 0x0257) == 0x00225577 && __fns(0xb4, 0, 3) == 5);
  assert(__funnelshift_l(0x80000000, 1, 1) == 3 && __half2float(__float2half_rz(2051)) == 2050);
  assert(max(1.0F, CUDART_NAN_F) == 1 && __clz(1) == 31 && __brev(1) == 0x80000000 && rsqrtf(4) == 0.5F);
}

template <class T>
struct Zeros {
  explicit Zeros(size_t count) : count(count) {
    cudaMalloc(&data, count * sizeof(T));
    cudaMemset(data, 0, count * sizeof(T));
  }
  Zeros(const Zeros&) = delete;
  ~Zeros() { cudaFree(data); }
  operator T*() const { return data; }
  std::vector<T> read() const {
    std::vector<T> host(count);
    cudaMemcpy(host.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost);
    return host;
  }
  T* data;
  size_t count;
};

extern "C" void launch(const spmdcheck::Call& call) {
  const auto numbered = std::make_shared<Zeros<int>>(12 * 24);
  const dim3 gridDim(2, 3, 2);
  shapes::number<2><<<gridDim, dim3(4, 3, 2), 0, call.stream()>>>(numbered->data);
  const std::vector<int> got = numbered->read();
  for (int i = 0; i < 12 * 24; ++i) assert(got[i] == 2 * i);

  LAUNCH(shuffles, 64);
  shared_memory<int, (80 >> 1)><<<2, 64, 40>>>(40);

  const Zeros<Totals> totals(1);
  atomics<<<3, 33>>>(totals);
  const Totals t = totals.read()[0];
  assert(t.sum == 4851 && t.low == -98 && t.high == 98 && t.bits == 255 && t.wrapped == 9);
  assert(t.wide == 99ULL << 40 && t.real == 49.5F && __half2float(t.half) == 99 &&
         __bfloat162float(t.brain) == 99);

  const int three = 3;
  cudaMemcpyToSymbol(weight, &three, sizeof three);
  const Zeros<int> parts(5), out(2);
  fences<<<5, 8>>>(parts, out);
  assert(out.read() == std::vector<int>({10, 120}));

  const Zeros<float4> packs(1);
  numbers<<<1, 1>>>(packs.data, nullptr);
  numbers<<<1, 1>>>(packs, NULL, 4);  // NOLINT(modernize-use-nullptr): older code passes it
  assert(cudaGetLastError() == cudaSuccess);
  shuffles<<<0, 32>>>();
  assert(cudaGetLastError() == cudaErrorInvalidConfiguration);

  cudaMemset(call.output(0).data<int64_t>(), 0, sizeof(int64_t));
}
