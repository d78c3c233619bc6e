// Code of NVIDIA's own libraries, and the rarer parts of CUDA C++. Each asserts its result. It stands in for
// argsort on one element.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <spmdcheck/kernel.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include <algorithm>
#include <cub/block/block_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <numeric>
#include <vector>

namespace cg = cooperative_groups;

template <class F>
void with_scratch(F call) {
  size_t bytes = 0;
  call(nullptr, bytes);
  void* scratch = nullptr;
  cudaMalloc(&scratch, bytes);
  call(scratch, bytes);
  cudaFree(scratch);
}

__global__ void sort_in_block(int* keys) {
  using Sort = cub::BlockMergeSort<int, 64, 2>;
  __shared__ Sort::TempStorage storage;
  int own[2] = {keys[2 * threadIdx.x], keys[2 * threadIdx.x + 1]};
  Sort(storage).Sort(own, [](int a, int b) { return a < b; });
  keys[2 * threadIdx.x] = own[0], keys[2 * threadIdx.x + 1] = own[1];
}

__global__ void reverse_across_the_grid(int* data) {
  const cg::grid_group grid = cg::this_grid();
  data[grid.thread_rank()] = static_cast<int>(grid.thread_rank());
  grid.sync();
  const unsigned other = grid.size() - 1 - grid.thread_rank();
  assert(data[other] == other);
}

__global__ void groups(const int* data) {
  __shared__ __align__(16) int first[128], second[128];
  __shared__ uint64_t room;
  auto& barrier = reinterpret_cast<cuda::barrier<cuda::thread_scope_block>&>(room);
  const cg::thread_block block = cg::this_thread_block();
  if (block.thread_rank() == 0) init(&barrier, block.size());
  block.sync();
  cuda::memcpy_async(block, first, data, cuda::aligned_size_t<16>(sizeof first), barrier);
  barrier.arrive_and_wait();
  cg::memcpy_async(block, second, data, sizeof second);
  cg::wait(block);
  assert(first[127 - threadIdx.x] == data[127 - threadIdx.x] &&
         second[threadIdx.x ^ 64] == data[threadIdx.x ^ 64]);
  assert(cg::reduce(cg::tiled_partition<64>(block), 1, cg::plus<int>()) == 64);
  if (threadIdx.x % 3 == 0) assert(cg::coalesced_threads().shfl(threadIdx.x, 0) % 3 == 0);
}

/// Each block waits for the one before it.
__global__ void chain(int* turn, int* total) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(*turn);
  while (flag.load(cuda::memory_order_acquire) != blockIdx.x) {
  }
  *total += blockIdx.x;
  flag.store(blockIdx.x + 1, cuda::memory_order_release);
}

struct Shape {
  __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
  __device__ int corners() const override { return 4; }
};
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void language() {
  const Shape* shape = threadIdx.x % 2 == 0 ? new Shape : new Square;
  assert(shape->corners() == threadIdx.x % 2 * 4);
  free(const_cast<Shape*>(shape));
  assert(fibonacci(threadIdx.x % 2 + 6) == (threadIdx.x % 2 == 0 ? 8 : 13));
}

extern "C" void launch(const spmdcheck::Call& call) {
  constexpr int kCount = 9000;
  std::vector<int> keys(kCount), got(kCount), expected(kCount);
  for (int i = 0; i < kCount; ++i) keys[i] = i * 7919 % 1000 - 500;
  int* in = nullptr;
  cudaMalloc(&in, 2 * kCount * sizeof(int));
  int* out = in + kCount;
  cudaMemcpy(in, keys.data(), kCount * sizeof(int), cudaMemcpyHostToDevice);
  const auto read = [&](const int* from) -> std::vector<int>& {
    return cudaMemcpy(got.data(), from, kCount * sizeof(int), cudaMemcpyDeviceToHost), got;
  };

  with_scratch(
      [&](void* scratch, size_t& bytes) { cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, kCount); });
  std::partial_sum(keys.begin(), keys.end(), expected.begin());
  assert(read(out) == expected);
  assert(thrust::reduce(thrust::device_ptr<int>(in), thrust::device_ptr<int>(in) + kCount) ==
         expected.back());
  with_scratch(
      [&](void* scratch, size_t& bytes) { cub::DeviceRadixSort::SortKeys(scratch, bytes, in, out, kCount); });
  std::ranges::sort(expected = keys);
  assert(read(out) == expected);
  sort_in_block<<<1, 64>>>(in);
  std::sort(keys.begin(), keys.begin() + 128);
  assert(read(in) == keys);

  groups<<<2, 128>>>(in);
  void* arguments[] = {static_cast<void*>(&out)};
  cudaLaunchCooperativeKernel(reverse_across_the_grid, 6, 64, arguments);
  cudaMemset(out, 0, 2 * sizeof(int));
  chain<<<100, 1>>>(out, out + 1);
  assert(read(out)[1] == 4950);
  language<<<1, 5>>>();
  cudaFree(in);
  cudaMemset(call.output(0).data<int64_t>(), 0, sizeof(int64_t));
}
