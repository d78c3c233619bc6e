// Top-k along the last dim, which is sharded: each rank picks k candidates, NCCL pools them, and each rank
// picks again.
//
//   spmdcheck kernels --source sharded_topk.cu --rule 'topk(S(dim)) -> R, R' --if 'dim == input.ndim - 1'
#include <nccl.h>
#include <spmdcheck/kernel.h>

constexpr int kThreads = 64;

struct Candidate {
  float value;
  /// -1 where a rank has fewer than k elements.
  int64_t index;
};

/// NaN is greatest, and ties go to the lowest index.
__device__ bool comes_first(Candidate a, Candidate b, bool largest) {
  if (a.index < 0 || b.index < 0) return a.index >= 0;
  if (a.value == b.value || (isnan(a.value) && isnan(b.value))) return a.index < b.index;
  return (isnan(a.value) || a.value > b.value) == largest;
}

/// Each element counts those that come before it, which is its place. `own` is [rows, k].
__global__ void pick_candidates(const float* input, int64_t rows, int64_t size, int64_t offset, int64_t k,
                                bool largest, Candidate* own) {
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (thread >= rows * size) return;
  const float* row = input + thread / size * size;
  const Candidate mine{input[thread], offset + thread % size};
  int64_t place = 0;
  for (int64_t i = 0; i < size && place < k; ++i) place += comes_first({row[i], offset + i}, mine, largest);
  if (place < k) own[thread / size * k + place] = mine;
}

/// `all` is [ranks, rows, k].
__global__ void pick_winners(const Candidate* all, int ranks, int64_t rows, int64_t k, bool largest,
                             float* values, int64_t* indices) {
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (thread >= ranks * rows * k || all[thread].index < 0) return;
  const int64_t row = thread / k % rows;
  int64_t place = 0;
  for (int64_t i = 0; i < ranks * k && place < k; ++i)
    place += comes_first(all[(i / k * rows + row) * k + i % k], all[thread], largest);
  if (place >= k) return;
  values[row * k + place] = all[thread].value;
  indices[row * k + place] = all[thread].index;
}

static unsigned blocks_for(int64_t threads) { return (threads + kThreads - 1) / kThreads; }

extern "C" void launch(const spmdcheck::Call& call) {
  const auto input = call.input(0);
  const auto values = call.output(0);
  const int64_t k = call.attr<int64_t>("k");
  const bool largest = call.attr<bool>("largest");
  const float* data = input.data<float>();
  if (values.numel() == 0) return;
  const int64_t rows = values.numel() / k;
  const size_t bytes = rows * k * sizeof(Candidate);
  cudaStream_t stream = call.stream();

  Candidate* all = nullptr;
  cudaMallocAsync(&all, call.ranks() * bytes, stream);
  Candidate* own = all + call.rank() * rows * k;
  cudaMemsetAsync(own, 0xff, bytes, stream);
  if (input.numel() > 0) {
    pick_candidates<<<blocks_for(input.numel()), kThreads, 0, stream>>>(data, rows, input.size(-1),
                                                                        input.offset(-1), k, largest, own);
  }
  ncclAllGather(own, all, bytes, ncclChar, call.comm(), stream);
  pick_winners<<<blocks_for(call.ranks() * rows * k), kThreads, 0, stream>>>(
      all, call.ranks(), rows, k, largest, values.data<float>(), call.output(1).data<int64_t>());
  cudaFreeAsync(all, stream);
}
