// A stable segmented sort. Each block sorts a tile in shared memory with a bitonic network, whose keys
// include their positions. Short lanes share a tile; a lane longer than a tile is then merged, pass by pass.
#include <utility>

#include "kernels.cuh"
#include "selection.cuh"

namespace spmdcheck::cuda {
namespace {

constexpr int kLargestTile = 4096;
/// Short lanes are packed into tiles of at least this size.
constexpr int kUsualTile = 512;
constexpr int kMergedEach = 8;

/// Lanes one after another, each a row of sorted runs.
template <class Word>
struct Runs {
  Key<Word>* keys;
  int64_t* positions;
};

/// A lane is cut into `per_lane` segments of `length` elements, a power of two; the last is padded.
struct Tiling {
  int length;
  int tile;
  int64_t per_lane;
  int64_t segments;
};

/// Sorts each segment of a tile by key and then by place.
template <class K>
__device__ void sort_segments(K* keys, uint16_t* places, int tile, int length) {
  for (int size = 2; size <= length; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      for (int pair = threadIdx.x; pair < tile / 2; pair += blockDim.x) {
        const int low = 2 * pair - (pair & (stride - 1));
        // The first step compares mirror images, so that every run rises and no step needs a direction.
        const int high = 2 * stride == size ? low ^ (size - 1) : low + stride;
        const K low_key = keys[low];
        const K high_key = keys[high];
        if (low_key < high_key) continue;
        const uint16_t low_place = places[low];
        const uint16_t high_place = places[high];
        if (low_key == high_key && low_place < high_place) continue;
        keys[low] = high_key;
        keys[high] = low_key;
        places[low] = high_place;
        places[high] = low_place;
      }
      __syncthreads();
    }
  }
}

/// Writes the result if a lane is one segment, and `runs` otherwise.
template <class Word>
__global__ void sort_tiles(Selector<Word> selector, Tiling tiling, Runs<Word> runs) {
  extern __shared__ unsigned long long tile_memory[];
  auto* keys = reinterpret_cast<Key<Word>*>(tile_memory);
  auto* places = reinterpret_cast<uint16_t*>(keys + tiling.tile);
  const int64_t size = selector.from.size;
  const int64_t per_tile = tiling.tile / tiling.length;
  for (int64_t first = blockIdx.x * per_tile; first < tiling.segments; first += gridDim.x * per_tile) {
    // Calls `f` for each of this thread's slots that is not padding.
    const auto for_each_slot = [&](const auto& f) {
      for (int i = threadIdx.x; i < tiling.tile; i += blockDim.x) {
        const int64_t segment = first + i / tiling.length;
        const int64_t begin = segment % tiling.per_lane * tiling.length;
        const int place = i % tiling.length;
        if (segment < tiling.segments && begin + place < size) f(i, segment / tiling.per_lane, begin, place);
      }
    };
    // Padding has the greatest key and the last places, so it stays behind even a real key as great.
    for (int i = threadIdx.x; i < tiling.tile; i += blockDim.x) {
      keys[i] = ~Key<Word>{0};
      places[i] = static_cast<uint16_t>(i % tiling.length);
    }
    for_each_slot([&](int i, int64_t lane, int64_t begin, int place) {
      keys[i] = selector.key(selector.from.start(lane), begin + place);
    });
    __syncthreads();
    sort_segments(keys, places, tiling.tile, tiling.length);
    for_each_slot([&](int i, int64_t lane, int64_t begin, int place) {
      if (tiling.per_lane == 1) return selector.emit(lane, places[i], place);
      runs.keys[lane * size + begin + place] = keys[i];
      runs.positions[lane * size + begin + place] = begin + places[i];
    });
  }
}

/// Merges runs of `length` in pairs, the left first on a tie. Each thread searches for where its few outputs
/// begin. The pass that leaves one run a lane writes the result.
template <class Word>
__global__ void merge_runs(Selector<Word> selector, int64_t length, Runs<Word> from, Runs<Word> to) {
  const int64_t size = selector.from.size;
  const int64_t per_lane = ceil_div(size, kMergedEach);
  for (int64_t thread = grid_thread(); thread < selector.from.count * per_lane; thread += grid_threads()) {
    const int64_t lane = thread / per_lane;
    const int64_t first = thread % per_lane * kMergedEach;
    const Key<Word>* keys = from.keys + lane * size;
    const int64_t begin = first - first % (2 * length);
    const int64_t middle = least(begin + length, size);
    const int64_t end = least(middle + length, size);

    // With `left` elements taken from the left run, the right one is at `middle + first - left`.
    int64_t left = first - least(first - begin, end - middle);
    for (int64_t most = least(first, middle); left < most;) {
      const int64_t probe = left + (most - left) / 2;
      if (keys[probe] <= keys[middle + first - probe - 1]) {
        left = probe + 1;
      } else {
        most = probe;
      }
    }
    int64_t right = middle + first - left;
    for (int64_t slot = first; slot < least(first + kMergedEach, end); ++slot) {
      const int64_t taken = right == end || (left < middle && keys[left] <= keys[right]) ? left++ : right++;
      const int64_t position = from.positions[lane * size + taken];
      if (2 * length >= size) {
        selector.emit(lane, position, slot);
      } else {
        to.keys[lane * size + slot] = keys[taken];
        to.positions[lane * size + slot] = position;
      }
    }
  }
}

template <class Word>
__global__ void count_at_most(Selector<Word> sorted, const uint64_t* probes, int64_t per_lane, int words_each,
                              uint32_t* counts) {
  for (int64_t i = grid_thread(); i < sorted.from.count * per_lane; i += grid_threads()) {
    const int64_t start = sorted.from.start(i / per_lane);
    int64_t count = 0;
    for (int64_t most = sorted.from.size; count < most;) {
      const int64_t middle = count + (most - count) / 2;
      if (sorted.key(start, middle) <= probes[i]) {
        count = middle + 1;
      } else {
        most = middle;
      }
    }
    for (int word = 0; word < words_each; ++word) counts[i * words_each + word] = count >> (32 * word);
  }
}

Tiling tiling_of(const LaneLayout& lanes) {
  int length = 1;
  while (length < least<int64_t>(lanes.size, kLargestTile)) length *= 2;
  const int64_t per_lane = ceil_div(lanes.size, length);
  int tile = length;
  while (tile < least<int64_t>(length * lanes.count, kUsualTile)) tile *= 2;
  return {length, tile, per_lane, per_lane * lanes.count};
}

}  // namespace

void Kernels::sort(const Selection& selection) {
  with_word(selection.input.dtype, [&](auto word) {
    using Word = decltype(word);
    const Selector<Word> selector(selection);
    const LaneLayout& lanes = selector.from;
    const Tiling tiling = tiling_of(lanes);
    const int64_t spilled = tiling.per_lane > 1 ? lanes.count * lanes.size : 0;
    const int64_t copies = tiling.per_lane > 2 ? 2 : 1;
    const Scratch<Key<Word>> keys(copies * spilled, stream_);
    const Scratch<int64_t> positions(copies * spilled, stream_);
    Runs<Word> from{keys.get(), positions.get()};
    Runs<Word> to{keys.get() + spilled, positions.get() + spilled};
    stream_.launch(sort_tiles<Word>, ceil_div(tiling.segments, tiling.tile / tiling.length),
                   Stream::threads_for(tiling.tile / 2), tiling.tile * (sizeof(Key<Word>) + sizeof(uint16_t)),
                   selector, tiling, from);
    for (int64_t length = tiling.length; length < lanes.size; length *= 2) {
      stream_.for_each(merge_runs<Word>, lanes.count * ceil_div(lanes.size, kMergedEach), selector, length,
                       from, to);
      std::swap(from, to);
    }
  });
}

void Kernels::count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes,
                         int64_t per_lane, const Piece& counts) {
  with_word(sorted.dtype, [&](auto word) {
    using Word = decltype(word);
    const Selector<Word> selector({sorted, dim, descending, {}, sorted});
    stream_.for_each(count_at_most<Word>, selector.from.count * per_lane, selector, probes, per_lane,
                     width_of(counts.dtype) / 4, data_of<uint32_t>(counts));
  });
}

}  // namespace spmdcheck::cuda
