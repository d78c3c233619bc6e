// One lane of a selection as words that sort in the order wanted, and from those words back to the outputs.
#pragma once

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "spmdcheck/kernels/cpu/kernels.h"
#include "spmdcheck/kernels/cpu/numbers.h"
#include "spmdcheck/kernels/cpu/simd/simd.h"

namespace spmdcheck::cpu {

/// Keys that are made at a time. They stay in the first-level cache.
inline constexpr int64_t kKeyBlock = 2048;

/// An ascending key for any dtype.
inline int64_t key_at(const Piece& tensor, int64_t offset) {
  if (tensor.dtype == DType::int64) return static_cast<const int64_t*>(tensor.data)[offset];
  if (tensor.dtype == DType::float32) return key_of_float(static_cast<const uint32_t*>(tensor.data)[offset]);
  return key_of_float(uint32_t{static_cast<const uint16_t*>(tensor.data)[offset]} << 16);
}

class Lane {
 public:
  /// It clears `keys_fit` if it meets a value that is too wide for its words. Its outputs are then wrong.
  Lane(const Selection& selection, std::atomic<bool>& keys_fit)
      : selection_(selection),
        keys_fit_(keys_fit),
        inputs_(selection.input.shape, selection.dim),
        outputs_(selection.indices.shape, selection.dim),
        flip_(selection.descending ? -1 : 0) {}

  void seek(int64_t lane) {
    in_ = inputs_.start(lane);
    out_ = outputs_.start(lane);
  }

 protected:
  template <class Word>
  static void vector_sort(Word* words, int64_t count) {
    if (!has_vectors()) return std::sort(words, words + count);
    thread_local const hwy::Sorter sorter;
    sorter(words, count, hwy::SortAscending());
  }

  /// Writes the outputs [begin, begin + count). `value_of(word, value)` gives the bits of the input's
  /// `value`. The words may be the very indices that it writes.
  template <class Words, class ValueOf>
  void write_with(const typename Words::Word* words, int64_t begin, int64_t count, ValueOf value_of) const {
    const int64_t stride = inputs_.inner;
    const int64_t out = out_ + begin * stride;
    if (selection_.values.data != nullptr) {
      with_bits(width_of(selection_.input.dtype), [&]<class Bits>(Bits) {
        const Bits* input = static_cast<const Bits*>(selection_.input.data) + in_;
        Bits* values = static_cast<Bits*>(selection_.values.data) + out;
        for (int64_t i = 0; i < count; ++i)
          values[i * stride] = value_of(words[i], input[Words::position_of(words[i]) * stride]);
      });
    }
    int64_t* indices = static_cast<int64_t*>(selection_.indices.data) + out;
    const int64_t first = selection_.first;
    const int64_t* origins = selection_.origins;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = Words::position_of(words[i]);
      indices[i * stride] = first + (origins != nullptr ? origins[in_ + position * stride] : position);
    }
  }

  const Selection& selection_;
  std::atomic<bool>& keys_fit_;
  Lanes inputs_;
  Lanes outputs_;
  int32_t flip_;
  int64_t in_ = 0;
  int64_t out_ = 0;
};

/// For keys and positions that fit in one word. `pack` and the sifts take at most kKeyBlock elements.
class NarrowLane : public Lane {
 public:
  using Word = int64_t;
  using Lane::Lane;

  static constexpr uint64_t kGreatestKey = UINT32_MAX;

  static int64_t position_of(Word word) { return position_in(word); }
  static uint64_t key_of(Word word) { return int64_t{key_in(word)} - INT32_MIN; }
  static bool less(Word a, Word b) { return a < b; }
  static void sort(Word* words, int64_t count) { vector_sort(words, count); }
  /// With kSlack after the words.
  static void sort_padded(Word* words, int64_t count) {
    count <= kFewWords ? sort_few(words, count) : sort(words, count);
  }

  void pack(int64_t begin, int64_t count, Word* words) { pack_keys(load(begin, count), count, begin, words); }

  /// Packs those that may be among the first `k`, given the k-th best word of the earlier elements, if any.
  int64_t sift(int64_t begin, int64_t count, int64_t k, const Word* to_beat, Word* words) {
    const int32_t* keys = load(begin, count);
    if (to_beat != nullptr && key_in(*to_beat) == INT32_MIN) return 0;
    const int32_t bound = to_beat != nullptr ? key_in(*to_beat) - 1 : bound_of(keys, count, k);
    return sift_keys(keys, count, bound, begin, words);
  }

  /// Packs those whose `key_of` is from `low` to `high`, and adds the number of lesser ones to `below`.
  int64_t between(int64_t begin, int64_t count, uint64_t low, uint64_t high, Word* words, int64_t& below) {
    return sift_between(load(begin, count), count, static_cast<int32_t>(low + INT32_MIN),
                        static_cast<int32_t>(high + INT32_MIN), begin, words, below);
  }

  /// Values are made from the keys where they can be. That saves a read at a random place.
  void write(const Word* words, int64_t begin, int64_t count) const {
    write_with<NarrowLane>(words, begin, count, [flip = flip_]<class Bits>(Word word, const Bits& value) {
      const int32_t key = key_in(word) ^ flip;
      if (loses_bits<Bits>(key)) [[unlikely]]
        return value;
      return bits_of<Bits>(key);
    });
  }

 private:
  const int32_t* load(int64_t begin, int64_t count) {
    with_bits(width_of(selection_.input.dtype), [&]<class Bits>(Bits) {
      const int64_t stride = inputs_.inner;
      const Bits* values = static_cast<const Bits*>(selection_.input.data) + in_ + begin * stride;
      std::array<Bits, kKeyBlock> together;
      if (stride != 1) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) together[i] = values[i * stride];
        values = together.data();
      }
      if (!make_keys(values, sizeof(Bits), count, flip_, keys_.data())) keys_fit_ = false;
    });
    return keys_.data();
  }

  alignas(64) std::array<int32_t, kKeyBlock + kSlack> keys_{};
};

/// The same for an int64 of any size, and for longer lanes.
class WideLane : public Lane {
 public:
  using Word = hwy::uint128_t;
  using Lane::Lane;

  static constexpr uint64_t kGreatestKey = UINT64_MAX;

  static int64_t position_of(const Word& word) { return static_cast<int64_t>(word.lo); }
  static uint64_t key_of(const Word& word) { return word.hi; }
  static bool less(const Word& a, const Word& b) { return a < b; }
  static void sort(Word* words, int64_t count) { vector_sort(words, count); }
  static void sort_padded(Word* words, int64_t count) {
    if (count > kFewWords) return sort(words, count);
    // Positions rise among equal keys already, so a stable sort by key is enough.
    std::array<Word, kFewWords> copy;
    std::copy_n(words, count, copy.begin());
    for (int64_t i = 0; i < count; ++i) {
      int64_t below = 0;
      for (int64_t j = 0; j < i; ++j) below += copy[j].hi <= copy[i].hi;
      for (int64_t j = i + 1; j < count; ++j) below += copy[j].hi < copy[i].hi;
      words[below] = copy[i];
    }
  }

  void pack(int64_t begin, int64_t count, Word* words) {
    load(begin, count);
    for (int64_t i = 0; i < count; ++i) words[i] = {static_cast<uint64_t>(begin + i), keys_[i]};
  }

  int64_t sift(int64_t begin, int64_t count, int64_t k, const Word* to_beat, Word* words) {
    if (to_beat != nullptr && to_beat->hi == 0) return 0;
    load(begin, count);
    const uint64_t bound = to_beat != nullptr ? to_beat->hi - 1 : first_bound(count, k);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (keys_[i] <= bound) words[kept++] = {static_cast<uint64_t>(begin + i), keys_[i]};
    }
    return kept;
  }

  int64_t between(int64_t begin, int64_t count, uint64_t low, uint64_t high, Word* words, int64_t& below) {
    load(begin, count);
    int64_t kept = 0;
    int64_t lesser = 0;
    for (int64_t i = 0; i < count; ++i) {
      words[kept] = {static_cast<uint64_t>(begin + i), keys_[i]};
      kept += keys_[i] - low <= high - low;
      lesser += keys_[i] < low;
    }
    below += lesser;
    return kept;
  }

  void write(const Word* words, int64_t begin, int64_t count) const {
    write_with<WideLane>(
        words, begin, count, [flip = flip_]<class Bits>(const Word& word, const Bits& value) {
          return sizeof(Bits) == 8 ? static_cast<Bits>(word.hi ^ static_cast<uint64_t>(flip ^ INT64_MIN))
                                   : value;
        });
  }

 private:
  void load(int64_t begin, int64_t count) {
    const auto flip = static_cast<uint64_t>(flip_ ^ INT64_MIN);
    const int64_t stride = inputs_.inner;
    const int64_t start = in_ + begin * stride;
    const Piece& input = selection_.input;
    if (input.dtype != DType::int64) {
      for (int64_t i = 0; i < count; ++i) keys_[i] = key_at(input, start + i * stride) ^ flip;
      return;
    }
    const uint64_t* values = static_cast<const uint64_t*>(input.data) + start;
    for (int64_t i = 0; i < count; ++i) keys_[i] = values[i * stride] ^ flip;
  }

  /// As `bound_of`, but from 2k stretches of the keys.
  uint64_t first_bound(int64_t count, int64_t k) const {
    std::array<uint64_t, kFewWords * 4> least;
    const int64_t piles = 2 * k;
    if (piles > std::ssize(least) || count < 2 * piles) return UINT64_MAX;
    const int64_t each = count / piles;
    for (int64_t pile = 0; pile < piles; ++pile) {
      uint64_t lowest = UINT64_MAX;
      for (int64_t i = pile * each; i < (pile + 1) * each; ++i) lowest = std::min(lowest, keys_[i]);
      least[pile] = lowest;
    }
    uint64_t bound = 0;
    for (int64_t pile = 0; pile < piles; ++pile) {
      const auto is_below = [&](uint64_t other) { return other < least[pile]; };
      const bool is_early = std::count_if(least.begin(), least.begin() + piles, is_below) < k;
      bound = std::max(bound, is_early ? least[pile] : 0);
    }
    return bound;
  }

  std::array<uint64_t, kKeyBlock> keys_{};
};

}  // namespace spmdcheck::cpu
