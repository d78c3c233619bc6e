// What sort and topk share: the order of values, and how a selected element is written.
#pragma once

#include "common.cuh"

namespace spmdcheck::cuda {

/// Wide enough for a Word, and for a shuffle.
template <class Word>
using Key = std::conditional_t<sizeof(Word) == 8, unsigned long long, unsigned>;

/// An unsigned integer that rises in the order wanted. 64 bits are an int64; 32 and 16 are floats with
/// 8 bits of exponent, where every NaN gets the greatest key and -0 the key of +0.
template <class Word>
__device__ Key<Word> key_of(Word word, bool descending) {
  constexpr int kBits = 8 * sizeof(Word);
  constexpr Key<Word> kSign = Key<Word>{1} << (kBits - 1);
  constexpr Key<Word> kAll = kSign | (kSign - 1);
  Key<Word> key = word ^ kSign;
  if constexpr (kBits < 64) {
    const unsigned magnitude = word & (kSign - 1);
    key = magnitude > 0xffU << (kBits - 9) ? kAll
          : (word & kSign) != 0            ? kSign - magnitude
                                           : kSign + magnitude;
  }
  return descending ? kAll - key : key;
}

/// A Selection, as kernels take it.
template <class Word>
struct Selector {
  explicit Selector(const Selection& selection)
      : input(data_of<Word>(selection.input)),
        origins(selection.origins),
        first(selection.first),
        values(data_of<Word>(selection.values)),
        indices(data_of<int64_t>(selection.indices)),
        from(LaneLayout::of(selection.input, selection.dim)),
        to(LaneLayout::of(selection.indices, selection.dim)),
        descending(selection.descending) {}

  /// `start` is `from.start` of the lane.
  __device__ Key<Word> key(int64_t start, int64_t position) const {
    return key_of(input[start + position * from.inner], descending);
  }

  /// Puts the element at `position` of a lane in a `slot` of its result.
  __device__ void emit(int64_t lane, int64_t position, int64_t slot) const {
    const int64_t read = from.start(lane) + position * from.inner;
    const int64_t write = to.start(lane) + slot * to.inner;
    if (values != nullptr) values[write] = input[read];
    indices[write] = first + (origins != nullptr ? origins[read] : position);
  }

  const Word* input;
  const int64_t* origins;
  int64_t first;
  Word* values;
  int64_t* indices;
  LaneLayout from;
  LaneLayout to;
  bool descending;
};

}  // namespace spmdcheck::cuda
