// The first k words of a lane, for a k too large to sift for. The k-th key is found by counting, a digit at a
// time, among those that a sample says are near it. So the lane is not sorted, and only those k are ever
// held.
#pragma once

#include <bit>
#include <cmath>

#include "spmdcheck/kernels/cpu/words.h"

namespace spmdcheck::cpu {

/// The keys from `least` to `least + span`, of which the first `wanted` by position are taken.
struct Cutoff {
  uint64_t least;
  uint64_t span;
  int64_t wanted;
};

/// Sorted words from all over the lane. Steps of the golden ratio fall in with no period of the input.
template <class L>
void sample_words(L& lane, int64_t size, int64_t count, typename L::Word* words) {
  for (int64_t i = 0; i < count; ++i)
    lane.pack(static_cast<int64_t>((static_cast<uint64_t>(i) * 0x9e3779b97f4a7c15 >> 16) % size), 1,
              words + i);
  L::sort(words, count);
}

/// Calls `body` for each word whose key is from `low` to `high`. Returns how many keys are less.
template <class L, class Body>
int64_t for_words(L& lane, int64_t size, uint64_t low, uint64_t high, const Body& body) {
  std::array<typename L::Word, 1024> words;
  int64_t below = 0;
  for (int64_t at = 0; at < size; at += std::ssize(words)) {
    const int64_t count =
        lane.between(at, std::min<int64_t>(std::ssize(words), size - at), low, high, words.data(), below);
    for (int64_t i = 0; i < count; ++i) body(words[i]);
  }
  return below;
}

/// Keys that most likely have the k-th among them: three standard deviations each way.
template <class L>
Cutoff guess_cutoff(L& lane, int64_t size, int64_t k) {
  std::array<typename L::Word, 1024> sample;
  const int64_t count = std::clamp<int64_t>(size / 64, 32, std::ssize(sample));
  sample_words(lane, size, count, sample.data());
  const double share = static_cast<double>(k) / static_cast<double>(size);
  const double rank = share * static_cast<double>(count);
  const double margin = 3 * std::sqrt(rank * (1 - share)) + 1;
  const auto low = static_cast<int64_t>(std::floor(rank - margin));
  const auto high = static_cast<int64_t>(rank + margin);
  const uint64_t least = low < 0 ? 0 : L::key_of(sample[low]);
  return {least, (high >= count ? L::kGreatestKey : L::key_of(sample[high])) - least, 0};
}

template <class L>
Cutoff cutoff_of(L& lane, int64_t size, int64_t k) {
  constexpr int kDigitBits = 11;
  for (Cutoff cutoff = guess_cutoff(lane, size, k);;) {
    const uint64_t least = cutoff.least;
    const uint64_t greatest = least + cutoff.span;
    const int shift = std::max(static_cast<int>(std::bit_width(cutoff.span)) - kDigitBits, 0);
    std::array<int64_t, 1 << kDigitBits> counts{};
    int64_t wanted = k - for_words(lane, size, least, greatest, [&counts, least, shift](const auto& word) {
                       ++counts[(L::key_of(word) - least) >> shift];
                     });
    uint64_t digit = 0;
    for (; digit < counts.size() && counts[digit] < wanted; ++digit) wanted -= counts[digit];
    // The first two are for a wrong guess.
    if (wanted <= 0) {
      cutoff = {0, least - 1, 0};
    } else if (digit == counts.size()) {
      cutoff = {greatest + 1, L::kGreatestKey - greatest - 1, 0};
    } else {
      cutoff = {least + (digit << shift),
                std::min(cutoff.span - (digit << shift), (uint64_t{1} << shift) - 1), wanted};
      if (cutoff.span == 0 || counts[digit] == wanted) return cutoff;
    }
  }
}

/// Leaves them in the order of their positions.
template <class L>
void first_words(L& lane, int64_t size, int64_t k, typename L::Word* words) {
  const Cutoff cutoff = cutoff_of(lane, size, k);
  int64_t wanted = cutoff.wanted;
  int64_t kept = 0;
  for_words(lane, size, 0, cutoff.least + cutoff.span, [&](const auto& word) {
    if (kept == k) return;
    const uint64_t key = L::key_of(word);
    words[kept] = word;
    kept += key < cutoff.least;
    if (key - cutoff.least <= cutoff.span) kept += wanted-- > 0;
  });
}

}  // namespace spmdcheck::cpu
