// The first k words of a lane, for a k too large to sift for. The k-th key is found by counting, a digit at a
// time, so nothing is sorted and only those k are ever held.
#pragma once

#include <bit>

#include "spmdcheck/kernels/cpu/words.h"

namespace spmdcheck::cpu {

/// The keys from `least` to `least + span`, of which the first `wanted` by position are taken.
struct Cutoff {
  uint64_t least;
  uint64_t span;
  int64_t wanted;
};

template <class L, class Body>
void for_words(L& lane, int64_t size, const Body& body) {
  std::array<typename L::Word, 512> words;
  for (int64_t at = 0; at < size; at += std::ssize(words)) {
    const int64_t count = std::min<int64_t>(std::ssize(words), size - at);
    lane.pack(at, count, words.data());
    for (int64_t i = 0; i < count; ++i) body(words[i]);
  }
}

template <class L>
Cutoff cutoff_of(L& lane, int64_t size, int64_t k) {
  constexpr int kDigitBits = 11;
  uint64_t least = UINT64_MAX;
  uint64_t greatest = 0;
  for_words(lane, size, [&](const auto& word) {
    least = std::min(least, L::key_of(word));
    greatest = std::max(greatest, L::key_of(word));
  });
  Cutoff cutoff{least, greatest - least, k};
  for (int64_t within = size; cutoff.span > 0 && within > cutoff.wanted;) {
    const int shift = std::max(static_cast<int>(std::bit_width(cutoff.span)) - kDigitBits, 0);
    std::array<int64_t, 1 << kDigitBits> counts{};
    for_words(lane, size, [&counts, cutoff, shift](const auto& word) {
      if (const uint64_t above = L::key_of(word) - cutoff.least; above <= cutoff.span)
        ++counts[above >> shift];
    });
    uint64_t digit = 0;
    for (; counts[digit] < cutoff.wanted; ++digit) cutoff.wanted -= counts[digit];
    within = counts[digit];
    cutoff.least += digit << shift;
    cutoff.span = std::min(cutoff.span - (digit << shift), (uint64_t{1} << shift) - 1);
  }
  return cutoff;
}

/// Leaves them in the order of their positions.
template <class L>
void first_words(L& lane, int64_t size, int64_t k, typename L::Word* words) {
  const Cutoff cutoff = cutoff_of(lane, size, k);
  int64_t wanted = cutoff.wanted;
  int64_t kept = 0;
  for_words(lane, size, [&](const auto& word) {
    if (kept == k) return;
    const uint64_t key = L::key_of(word);
    words[kept] = word;
    kept += key < cutoff.least;
    if (key - cutoff.least <= cutoff.span) kept += wanted-- > 0;
  });
}

}  // namespace spmdcheck::cpu
