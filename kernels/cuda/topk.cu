// Top-k. A small k is kept sorted in a warp's registers; a larger one is found by radix select in a block,
// and then sorted. A long lane is cut into segments, whose candidates are selected from again.
#include "kernels.cuh"
#include "selection.cuh"

namespace spmdcheck::cuda {
namespace {

constexpr int kLargestQueue = 2 * kWarp;
constexpr int64_t kShortestSegment = 2048;
/// A segment is at least this many times k, so that each round leaves far fewer candidates.
constexpr int64_t kSegmentPerK = 16;
constexpr int kDigitBits = 8;
static_assert(1 << kDigitBits == kBlock, "each thread of a block looks after one digit");

using Count = unsigned long long;

/// One of the `per_lane` parts of a lane. The last takes what is left over.
struct Segment {
  __device__ Segment(const LaneLayout& lanes, int64_t per_lane, int64_t number)
      : lane(number / per_lane),
        part(number % per_lane),
        start(lanes.start(lane)),
        begin(part * (lanes.size / per_lane)),
        end(part + 1 < per_lane ? begin + lanes.size / per_lane : lanes.size) {}

  int64_t lane;
  int64_t part;
  int64_t start;
  int64_t begin;
  int64_t end;
};

/// The least keys so far, in order. Slot `row * 32 + lane` is in that lane's registers. The whole warp calls
/// each function.
template <class K, int Rows>
struct WarpQueue {
  /// It goes after any equal keys, which came first.
  __device__ void insert(K key, int place) {
    K carried_key = 0;
    int carried_place = 0;
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const int slot = row * kWarp + lane_id();
      const K turned_key = __shfl_sync(kAllLanes, keys[row], lane_id() + kWarp - 1);
      const int turned_place = __shfl_sync(kAllLanes, places[row], lane_id() + kWarp - 1);
      const K previous_key = lane_id() > 0 ? turned_key : carried_key;
      const int previous_place = lane_id() > 0 ? turned_place : carried_place;
      if (slot >= filled || keys[row] > key) {
        const bool shifts = previous_key > key;
        keys[row] = shifts ? previous_key : key;
        places[row] = shifts ? previous_place : place;
      }
      carried_key = turned_key;
      carried_place = turned_place;
    }
    ++filled;
  }

  /// The slot must be in the last row.
  __device__ K key_in(int slot) const { return __shfl_sync(kAllLanes, keys[Rows - 1], slot); }

  K keys[Rows] = {};
  int places[Rows] = {};
  /// Counted, since no key is free to mark an empty slot.
  int filled = 0;
};

template <class Word, int Rows>
__global__ void select_in_warps(Selector<Word> selector, int64_t per_lane, int k) {
  const int64_t segments = selector.from.count * per_lane;
  for (int64_t number = grid_thread() / kWarp; number < segments; number += grid_threads() / kWarp) {
    const Segment segment(selector.from, per_lane, number);
    const int length = static_cast<int>(segment.end - segment.begin);
    WarpQueue<Key<Word>, Rows> queue;
    Key<Word> worst = 0;
    for (int first = 0; first < length; first += kWarp) {
      bool unseen = first + lane_id() < length;
      const Key<Word> key = unseen ? selector.key(segment.start, segment.begin + first + lane_id()) : 0;
      while (const unsigned better = __ballot_sync(kAllLanes, unseen && (queue.filled < k || key < worst))) {
        const int source = __ffs(static_cast<int>(better)) - 1;
        queue.insert(__shfl_sync(kAllLanes, key, source), first + source);
        worst = queue.key_in(k - 1);
        unseen &= lane_id() > source;
      }
    }
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const int slot = row * kWarp + lane_id();
      if (slot < k) selector.emit(segment.lane, segment.begin + queue.places[row], segment.part * k + slot);
    }
  }
}

struct Scan {
  Count before;
  Count total;
};

/// The sum over the block's earlier threads, and over all. The whole block calls it.
__device__ Scan scan_block(Count value) {
  __shared__ Count warp_totals[kBlock / kWarp];
  Count sum = value;
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const Count other = __shfl_up_sync(kAllLanes, sum, distance);
    if (lane_id() >= distance) sum += other;
  }
  if (lane_id() == kWarp - 1) warp_totals[threadIdx.x / kWarp] = sum;
  __syncthreads();
  Scan scan{sum - value, 0};
  for (unsigned warp = 0; warp < kBlock / kWarp; ++warp) {
    if (warp < threadIdx.x / kWarp) scan.before += warp_totals[warp];
    scan.total += warp_totals[warp];
  }
  __syncthreads();
  return scan;
}

/// The k-th least key of a segment, and how many elements with that key are among the k.
template <class Word>
struct Threshold {
  Key<Word> key;
  Count equal;
};

template <class Word>
__device__ Threshold<Word> find_threshold(const Selector<Word>& selector, const Segment& segment, int64_t k) {
  __shared__ Count counts[kBlock];
  __shared__ Threshold<Word> found;
  Threshold<Word> so_far{0, static_cast<Count>(k)};
  for (int shift = 8 * sizeof(Word) - kDigitBits; shift >= 0; shift -= kDigitBits) {
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int64_t at = segment.begin + threadIdx.x; at < segment.end; at += kBlock) {
      const Key<Word> digit = (selector.key(segment.start, at) ^ so_far.key) >> shift;
      if (digit < kBlock) atomicAdd(&counts[digit], Count{1});
    }
    __syncthreads();
    const Count own = counts[threadIdx.x];
    const Count below = scan_block(own).before;
    if (below < so_far.equal && so_far.equal <= below + own)
      found = {so_far.key | Key<Word>{threadIdx.x} << shift, so_far.equal - below};
    __syncthreads();
    so_far = found;
  }
  return so_far;
}

/// Leaves each segment's k in the order of their positions.
template <class Word>
__global__ void select_in_blocks(Selector<Word> selector, int64_t per_lane, int64_t k) {
  for (int64_t number = blockIdx.x; number < selector.from.count * per_lane; number += gridDim.x) {
    const Segment segment(selector.from, per_lane, number);
    const Threshold<Word> threshold = find_threshold(selector, segment, k);
    Count less = 0;
    Count equal = 0;
    for (int64_t first = segment.begin; first < segment.end; first += kBlock) {
      const int64_t at = first + threadIdx.x;
      const Key<Word> key = at < segment.end ? selector.key(segment.start, at) : 0;
      const bool is_less = at < segment.end && key < threshold.key;
      const bool is_equal = at < segment.end && key == threshold.key;
      // Both are counted in one scan, in the two halves of a word.
      const Scan scan = scan_block(Count{is_less} << 32 | Count{is_equal});
      const Count equal_before = equal + (scan.before & 0xffffffff);
      if (is_less || (is_equal && equal_before < threshold.equal)) {
        const Count slot = less + (scan.before >> 32) + least(equal_before, threshold.equal);
        selector.emit(segment.lane, at, segment.part * k + static_cast<int64_t>(slot));
      }
      less += scan.total >> 32;
      equal += scan.total & 0xffffffff;
    }
  }
}

void select_in_segments(const Stream& stream, const Selection& selection, int64_t per_lane, int64_t k) {
  with_word(selection.input.dtype, [&](auto word) {
    using Word = decltype(word);
    const Selector<Word> selector(selection);
    const int64_t segments = selector.from.count * per_lane;
    if (k > kLargestQueue)
      return stream.launch(select_in_blocks<Word>, segments, kBlock, 0, selector, per_lane, k);
    stream.for_each(k > kWarp ? select_in_warps<Word, 2> : select_in_warps<Word, 1>, segments * kWarp,
                    selector, per_lane, static_cast<int>(k));
  });
}

}  // namespace

void Kernels::topk(const Selection& selection) {
  const int64_t size = size_along(selection.input.shape, selection.dim);
  const int64_t k = size_along(selection.indices.shape, selection.dim);
  if (numel(selection.indices.shape) == 0) return;
  if (k == size) return sort(selection);
  const int64_t per_lane = std::max<int64_t>(size / std::max(kShortestSegment, kSegmentPerK * k), 1);
  if (per_lane == 1 && k <= kLargestQueue) return select_in_segments(stream_, selection, 1, k);

  // Equal keys stay in the order of their positions from round to round, so the lowest wins in the end.
  const Shape shape = with_size(selection.input.shape, selection.dim, per_lane * k);
  const Scratch<char> values(numel(shape) * width_of(selection.input.dtype), stream_);
  const Scratch<int64_t> origins(numel(shape), stream_);
  Selection round = selection;
  round.values = {"", true, values.get(), selection.input.dtype, shape};
  round.indices = {"", true, origins.get(), DType::int64, shape};
  select_in_segments(stream_, round, per_lane, k);
  topk({round.values, selection.dim, selection.descending, selection.values, selection.indices,
        origins.get()});
}

}  // namespace spmdcheck::cuda
