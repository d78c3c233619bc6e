// Scatters whose indices may collide: with atomics, or in a fixed order by way of a sort.
#include <cmath>

#include "kernels.cuh"
#include "picks.cuh"

namespace spmdcheck::cuda {
namespace {

using Count = unsigned long long;

/// What updates are combined in. Integers wrap.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, int64_t>, int64_t, float>;

__device__ float plus(float a, float b) { return a + b; }
__device__ float times(float a, float b) { return a * b; }
__device__ int64_t plus(int64_t a, int64_t b) { return static_cast<Count>(a) + static_cast<Count>(b); }
__device__ int64_t times(int64_t a, int64_t b) { return static_cast<Count>(a) * static_cast<Count>(b); }

__host__ __device__ bool adds(Reduce reduce) { return reduce == Reduce::sum || reduce == Reduce::mean; }

template <class T>
__device__ T combine(Reduce reduce, T a, T b) {
  if (adds(reduce)) return plus(a, b);
  if (reduce == Reduce::prod) return times(a, b);
  const bool b_wins = reduce == Reduce::amax ? b > a : b < a;
  return b_wins || b != b ? b : a;
}

template <class T>
T identity_of(Reduce reduce) {
  if (reduce != Reduce::amax && reduce != Reduce::amin) return reduce == Reduce::prod ? 1 : 0;
  if constexpr (std::is_same_v<T, float>) {
    return reduce == Reduce::amax ? -INFINITY : INFINITY;
  } else {
    return reduce == Reduce::amax ? INT64_MIN : INT64_MAX;
  }
}

__device__ float mean_of(float sum, int64_t count) { return sum / static_cast<float>(count); }
__device__ int64_t mean_of(int64_t sum, int64_t count) { return sum / count - (sum % count < 0 ? 1 : 0); }

__device__ void atomic_add(float* at, float value) { atomicAdd(at, value); }
__device__ void atomic_add(int64_t* at, int64_t value) {
  atomicAdd(reinterpret_cast<Count*>(at), static_cast<Count>(value));
}

__device__ unsigned bits_of(float value) { return __float_as_uint(value); }
__device__ Count bits_of(int64_t value) { return value; }
__device__ float value_of(unsigned bits) { return __uint_as_float(bits); }
__device__ int64_t value_of(Count bits) { return static_cast<int64_t>(bits); }

template <class T>
__device__ void atomic_combine(Reduce reduce, T* at, T value) {
  if (adds(reduce)) return atomic_add(at, value);
  // Bits are compared, since a NaN never equals itself.
  auto* word = reinterpret_cast<decltype(bits_of(value))*>(at);
  for (auto seen = *word;;) {
    const auto expected = seen;
    seen = atomicCAS(word, expected, bits_of(combine(reduce, value_of(expected), value)));
    if (seen == expected) return;
  }
}

/// Gives the lowest lane of each set of `peers` the combination of all their values. The whole warp calls it.
template <class T>
__device__ T combine_peers(Reduce reduce, unsigned peers, T value) {
  // Each lane covers a stretch of its peers, and `next` is the first after it. Every round doubles the
  // stretch.
  int next = __ffs(static_cast<int>(peers & (0xfffffffe << lane_id()))) - 1;
  while (__any_sync(kAllLanes, next >= 0)) {
    const int source = next >= 0 ? next : lane_id();
    const T other = __shfl_sync(kAllLanes, value, source);
    if (next >= 0) value = combine(reduce, value, other);
    next = __shfl_sync(kAllLanes, next, source);
  }
  return value;
}

template <class T>
__global__ void start_totals(const T* input, Total<T> otherwise, Total<T>* totals, int64_t size) {
  for (int64_t i = grid_thread(); i < size; i += grid_threads())
    totals[i] = input != nullptr ? static_cast<Total<T>>(input[i]) : otherwise;
}

/// The updates of a warp that collide are combined first, so that a hot slot costs one atomic a warp.
template <class T>
__global__ void apply_updates(PickMap picks, const T* src, Reduce reduce, Total<T>* totals, Count* counts) {
  for (int64_t i = grid_thread(); i - lane_id() < picks.count; i += grid_threads()) {
    const Pick pick = i < picks.count ? picks[i] : Pick{-1, 0};
    const bool active = pick.aimed >= 0;
    const unsigned peers =
        __match_any_sync(kAllLanes, static_cast<long long>(active ? pick.aimed : -1 - lane_id()));
    const Total<T> value = combine_peers(reduce, peers, active ? static_cast<Total<T>>(src[pick.beside]) : 0);
    if (!active || __ffs(static_cast<int>(peers)) - 1 != lane_id()) continue;
    atomic_combine(reduce, totals + pick.aimed, value);
    if (counts != nullptr) atomicAdd(counts + pick.aimed, static_cast<Count>(__popc(peers)));
  }
}

template <class T>
__global__ void finish_totals(const T* input, const Total<T>* totals, const Count* counts, bool is_mean,
                              bool include_self, T* out, int64_t size) {
  for (int64_t i = grid_thread(); i < size; i += grid_threads()) {
    const int64_t terms = (counts != nullptr ? static_cast<int64_t>(counts[i]) : 0) + (include_self ? 1 : 0);
    out[i] = terms == 0 ? input[i] : static_cast<T>(is_mean ? mean_of(totals[i], terms) : totals[i]);
  }
}

__global__ void list_picks(PickMap picks, int64_t* aimed, int64_t* beside) {
  for (int64_t i = grid_thread(); i < picks.count; i += grid_threads()) {
    const Pick pick = picks[i];
    aimed[i] = pick.aimed;
    beside[i] = pick.beside;
  }
}

/// `slots` is sorted. A short run of one slot is summed by the lane at its head, and a long one by that
/// lane's whole warp, so the order of a sum depends on nothing but the length of its run.
template <class T>
__global__ void add_runs(const int64_t* slots, const int64_t* sources, int64_t count, const T* src, T* out) {
  const auto sum_from = [&](int64_t at, int64_t slot, int stride) {
    Total<T> sum = 0;
    for (; at < count && slots[at] == slot; at += stride)
      sum = plus(sum, static_cast<Total<T>>(src[sources[at]]));
    return sum;
  };
  for (int64_t i = grid_thread(); i - lane_id() < count; i += grid_threads()) {
    const int64_t slot = i < count ? slots[i] : -1;
    const bool is_head = slot >= 0 && (i == 0 || slots[i - 1] != slot);
    const bool is_long = is_head && i + kWarp < count && slots[i + kWarp] == slot;
    Total<T> sum = is_head && !is_long ? sum_from(i, slot, 1) : 0;
    // A long run covers the rest of the warp, so there is at most one.
    if (const unsigned heads = __ballot_sync(kAllLanes, is_long); heads != 0) {
      const int64_t head = i - lane_id() + __ffs(static_cast<int>(heads)) - 1;
      Total<T> part = sum_from(head + lane_id(), slots[head], kWarp);
      for (int distance = kWarp / 2; distance > 0; distance /= 2)
        part = plus(part, __shfl_xor_sync(kAllLanes, part, distance));
      if (is_long) sum = part;
    }
    if (is_head) out[slot] = static_cast<T>(plus(static_cast<Total<T>>(out[slot]), sum));
  }
}

}  // namespace

void Kernels::scatter(const Scatter& scatter) {
  const PickMap picks(scatter.picks, scatter.out.shape, scatter.src.shape);
  const int64_t size = numel(scatter.out.shape);
  const bool is_mean = scatter.reduce == Reduce::mean;
  const Scratch<Count> counts(is_mean || !scatter.include_self ? size : 0, stream_);
  if (counts.get() != nullptr) check(cudaMemsetAsync(counts.get(), 0, size * sizeof(Count), stream_));
  with_number(scatter.out.dtype, [&](auto value) {
    using T = decltype(value);
    constexpr bool kInPlace = std::is_same_v<T, Total<T>>;
    const T* input = data_of<T>(scatter.input);
    const Scratch<Total<T>> wide(kInPlace ? 0 : size, stream_);
    Total<T>* totals = kInPlace ? data_of<Total<T>>(scatter.out) : wide.get();
    stream_.for_each(start_totals<T>, size, scatter.include_self ? input : nullptr,
                     identity_of<Total<T>>(scatter.reduce), totals, size);
    stream_.for_each(apply_updates<T>, picks.count, picks, data_of<T>(scatter.src), scatter.reduce, totals,
                     counts.get());
    if (kInPlace && counts.get() == nullptr) return;
    stream_.for_each(finish_totals<T>, size, input, totals, counts.get(), is_mean, scatter.include_self,
                     data_of<T>(scatter.out), size);
  });
}

void Kernels::scatter_in_order(const Scatter& scatter) {
  const PickMap picks(scatter.picks, scatter.out.shape, scatter.src.shape);
  const int64_t count = picks.count;
  const Scratch<int64_t> lists(4 * count, stream_);
  const auto list = [&](int64_t i) {
    return Piece{"", true, lists.get() + i * count, DType::int64, {count}};
  };
  stream_.for_each(list_picks, count, picks, data_of<int64_t>(list(0)), data_of<int64_t>(list(1)));
  sort({list(0), 0, false, list(2), list(3), data_of<int64_t>(list(1))});
  with_number(scatter.out.dtype, [&](auto value) {
    using T = decltype(value);
    check(cudaMemcpyAsync(scatter.out.data, scatter.input.data, numel(scatter.out.shape) * sizeof(T),
                          cudaMemcpyDeviceToDevice, stream_));
    stream_.for_each(add_runs<T>, count, data_of<int64_t>(list(2)), data_of<int64_t>(list(3)), count,
                     data_of<T>(scatter.src), data_of<T>(scatter.out));
  });
}

}  // namespace spmdcheck::cuda
