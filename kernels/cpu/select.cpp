// sort sorts a lane's words. topk sifts for those that beat the k-th best so far, so it reads most of a lane
// once and does nothing more with it; or for a large k, it counts. Threads own lanes, and share one only
// where lanes are few and long. Many lanes that are short, or that lie side by side, go to columns.cpp.
#include <atomic>
#include <bit>
#include <utility>
#include <vector>

#include "spmdcheck/kernels/cpu/columns.h"
#include "spmdcheck/kernels/cpu/first_words.h"
#include "spmdcheck/kernels/cpu/parallel.h"

namespace spmdcheck::cpu {
namespace {

enum class Way : uint8_t { sift, count, sort };

/// It does not depend on the threads, since the order of an unsorted result does on it.
Way way_for(int64_t k, int64_t size, bool sorted) {
  const bool is_large = k > 256 && k * 128 > size;
  if (is_large && (k < size || !sorted)) return Way::count;
  return k == size && k > kFewWords ? Way::sort : Way::sift;
}

template <class L>
class Selector {
  using Word = typename L::Word;
  static constexpr int64_t kWordBytes = sizeof(Word);

 public:
  explicit Selector(const Selection& selection)
      : selection_(selection),
        lanes_(selection.input.shape, selection.dim),
        k_(size_along(selection.indices.shape, selection.dim)),
        way_(way_for(k_, lanes_.size, selection.sorted)),
        budget_(scratch_budget({&selection.input})) {}

  /// False if a value is too wide for these words.
  bool run() const {
    share_out();
    return keys_fit_;
  }

 private:
  void share_out() const {
    // The other ways cost several times as much for each element as sifting does.
    const int64_t cost = way_ == Way::sift ? 1 : 8;
    const int sharers = threads_for(lanes_.size * cost / 4);
    const bool can_share = way_ == Way::sort || (way_ == Way::sift && k_ * sharers * 16 <= lanes_.size);
    if (!can_share || lanes_.count() >= int64_t{2} * sharers || lanes_.count() % sharers == 0)
      return own_lanes(threads_for(numel(selection_.input.shape) * cost));
    for (int64_t number = 0; number < lanes_.count() && keys_fit_; ++number)
      way_ == Way::sort ? sort_together(number, sharers) : sift_together(number, sharers);
  }

  L lane_at(int64_t number) const {
    L lane(selection_, keys_fit_);
    lane.seek(number);
    return lane;
  }

  /// A lane's indices, if they can hold k words meanwhile.
  Word* room_in_output(int64_t number) const {
    if (kWordBytes != 8 || lanes_.inner != 1) return nullptr;
    return static_cast<Word*>(selection_.indices.data) + number * k_;
  }

  int64_t room_to_sift() const { return std::min(lanes_.size, 2 * k_ + kKeyBlock) + kSlack; }

  /// Leaves the first k of [begin, end) sorted at the start of `words`.
  void sift(L& lane, int64_t begin, int64_t end, Word* words) const {
    int64_t kept = 0;
    const Word* to_beat = nullptr;
    for (int64_t at = begin; at < end; at += kKeyBlock) {
      kept += lane.sift(at, std::min(kKeyBlock, end - at), k_, to_beat, words + kept);
      if (at + kKeyBlock < end && kept < (to_beat == nullptr && k_ < kKeyBlock ? k_ : 2 * k_)) continue;
      L::sort_padded(words, kept);
      kept = k_;
      to_beat = words + k_ - 1;
    }
  }

  void own_lanes(int threads) const {
    const bool in_output = way_ != Way::sift && room_in_output(0) != nullptr;
    const int64_t bytes = in_output ? 0 : kWordBytes * (way_ == Way::sift ? room_to_sift() : k_);
    if (bytes > 0) threads = static_cast<int>(std::clamp<int64_t>(budget_ / bytes, 1, threads));
    for_ranges(lanes_.count(), threads, [&](int64_t begin, int64_t end) {
      const Scratch scratch(bytes);
      L lane(selection_, keys_fit_);
      for (int64_t number = begin; number < end && keys_fit_; ++number) {
        lane.seek(number);
        Word* words = in_output ? room_in_output(number) : scratch.data<Word>();
        if (way_ == Way::count) {
          first_words(lane, lanes_.size, k_, words);
          if (selection_.sorted) L::sort(words, k_);
        } else if (way_ == Way::sort) {
          for (int64_t at = 0; at < k_; at += kKeyBlock)
            lane.pack(at, std::min(kKeyBlock, k_ - at), words + at);
          L::sort(words, k_);
        } else {
          sift(lane, 0, lanes_.size, words);
        }
        lane.write(words, 0, k_);
      }
    });
  }

  void sift_together(int64_t number, int parts) const {
    const Scratch best(kWordBytes * k_ * parts);
    for_ranges(parts, parts, [&](int64_t begin, int64_t end) {
      const Scratch scratch(kWordBytes * room_to_sift());
      L lane = lane_at(number);
      for (int64_t part = begin; part < end; ++part) {
        sift(lane, lanes_.size * part / parts, lanes_.size * (part + 1) / parts, scratch.data<Word>());
        std::copy_n(scratch.data<Word>(), k_, best.data<Word>() + part * k_);
      }
    });
    L::sort(best.data<Word>(), k_ * parts);
    lane_at(number).write(best.data<Word>(), 0, k_);
  }

  /// Entry b, from 1 on, is the least word of bucket b. Words differ, so ties do not unbalance the buckets.
  std::vector<Word> splitters(int64_t number, int64_t buckets) const {
    constexpr int64_t kSamplesEach = 512;
    L lane = lane_at(number);
    std::vector<Word> sample(buckets * kSamplesEach);
    sample_words(lane, lanes_.size, std::ssize(sample), sample.data());
    std::vector<Word> least(buckets);
    for (int64_t bucket = 0; bucket < buckets; ++bucket) least[bucket] = sample[bucket * kSamplesEach];
    return least;
  }

  /// A sample sort: count each part's words by bucket, deal them out, and sort each bucket.
  void sort_together(int64_t number, int parts) const {
    const int64_t buckets =
        int64_t{std::bit_ceil<uint32_t>(parts)} * (std::has_single_bit<uint64_t>(parts) ? 1 : 4);
    const std::vector<Word> least = splitters(number, buckets);
    std::vector<std::vector<int64_t>> next(parts, std::vector<int64_t>(buckets));
    const auto deal = [&](const auto& put) {
      for_ranges(parts, parts, [&](int64_t begin, int64_t end) {
        for (int64_t part = begin; part < end; ++part)
          deal_part(number, lanes_.size * part / parts, lanes_.size * (part + 1) / parts, least, next[part],
                    put);
      });
    };
    deal([](int64_t /*at*/, const Word& /*word*/) {});
    std::vector<int64_t> starts(buckets + 1);
    for (int64_t bucket = 0, total = 0; bucket < buckets; ++bucket) {
      for (std::vector<int64_t>& counts : next) total += std::exchange(counts[bucket], total);
      starts[bucket + 1] = total;
    }
    const Scratch scratch(room_in_output(number) != nullptr ? 0 : kWordBytes * lanes_.size);
    Word* words = room_in_output(number) != nullptr ? room_in_output(number) : scratch.data<Word>();
    deal([words](int64_t at, const Word& word) { words[at] = word; });
    for_ranges(buckets, parts, [&](int64_t begin, int64_t end) {
      for (int64_t bucket = begin; bucket < end; ++bucket) {
        const int64_t count = starts[bucket + 1] - starts[bucket];
        L::sort(words + starts[bucket], count);
        lane_at(number).write(words + starts[bucket], starts[bucket], count);
      }
    });
  }

  template <class Put>
  void deal_part(int64_t number, int64_t begin, int64_t end, const std::vector<Word>& least,
                 std::vector<int64_t>& next, const Put& put) const {
    L lane = lane_at(number);
    std::array<Word, 512> words;
    // A copy, with a margin, so that no other thread's counts share a cache line with these.
    std::vector<int64_t> own = next;
    own.resize(next.size() + 16);
    const size_t half = least.size() / 2;
    for (int64_t at = begin; at < end; at += std::ssize(words)) {
      const int64_t count = std::min<int64_t>(std::ssize(words), end - at);
      lane.pack(at, count, words.data());
      for (int64_t i = 0; i < count; ++i) {
        size_t bucket = 0;
        for (size_t step = half; step > 0; step /= 2)
          bucket += step * !L::less(words[i], least[bucket + step]);
        put(own[bucket]++, words[i]);
      }
    }
    std::copy_n(own.begin(), next.size(), next.begin());
  }

  const Selection& selection_;
  Lanes lanes_;
  int64_t k_;
  Way way_;
  int64_t budget_;
  mutable std::atomic<bool> keys_fit_ = true;
};

/// As `count_keys` defines it.
uint64_t unsigned_key(const Piece& tensor, int64_t offset, bool descending) {
  const int bits = 8 * width_of(tensor.dtype);
  const int64_t key = key_at(tensor, offset) >> (bits == 16 ? 16 : 0);
  return (static_cast<uint64_t>(descending ? ~key : key) + (uint64_t{1} << (bits - 1))) &
         ~uint64_t{0} >> (64 - bits);
}

/// Whether the first `count` values fit in 32 bits.
bool has_narrow_keys(const Piece& input, int64_t count) {
  if (input.dtype != DType::int64) return true;
  std::atomic<bool> fit = true;
  for_ranges(count, threads_for(count / 4), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end && fit; at += kKeyBlock) {
      if (!fit_in_keys(static_cast<const int64_t*>(input.data) + at, std::min(kKeyBlock, end - at)))
        fit = false;
    }
  });
  return fit;
}

}  // namespace

void select(const Selection& selection) {
  require_value(selection.input.dtype);
  if (numel(selection.indices.shape) == 0) return;
  const Piece& input = selection.input;
  const int64_t size = numel(input.shape);
  if (size_along(input.shape, selection.dim) >> kPositionBits == 0 &&
      has_narrow_keys(input, std::min(size, kKeyBlock))) {
    if (!suits_columns(selection)) {
      // It looks at the other values as it goes, which saves a pass over them.
      if (Selector<NarrowLane>(selection).run()) return;
    } else if (has_narrow_keys(input, size)) {
      return select_in_columns(selection);
    }
  }
  Selector<WideLane>(selection).run();
}

void count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes, int64_t per_lane,
                const Piece& counts) {
  const Lanes lanes(sorted.shape, dim);
  const int64_t size = lanes.count() * per_lane;
  for_ranges(size, threads_for(size * 16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t start = lanes.start(i / per_lane);
      int64_t low = 0;
      for (int64_t high = lanes.size; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (unsigned_key(sorted, start + middle * lanes.inner, descending) <= probes[i]) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      if (counts.dtype == DType::int64) {
        static_cast<int64_t*>(counts.data)[i] = low;
      } else {
        static_cast<int32_t*>(counts.data)[i] = static_cast<int32_t>(low);
      }
    }
  });
}

}  // namespace spmdcheck::cpu
