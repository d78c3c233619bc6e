// Sorting and selecting by 32-bit keys. A word is a key in its high half and a position in its low half, so
// no two words of a lane are equal, and any sort of them is stable.
#pragma once

#include <cstdint>

namespace spmdcheck::cpu {

/// Arrays of keys and words need this much room past their end.
inline constexpr int64_t kSlack = 32;

/// Of a float's bits. Both zeros give 0, and every NaN the greatest key.
constexpr int32_t key_of_float(uint32_t bits) {
  const auto magnitude = static_cast<int32_t>(bits & INT32_MAX);
  return magnitude > 0x7f800000 ? INT32_MAX : bits >> 31 != 0 ? -magnitude : magnitude;
}

/// Of contiguous float32, or bfloat16 if `width` is 2. They are xored with `flip`.
void float_keys(const void* floats, int width, int64_t count, int32_t flip, int32_t* keys);

/// Makes a word of each key, with positions from `first` on.
void pack_keys(const int32_t* keys, int64_t count, int64_t first, int64_t* words);
/// The same for the keys that are at most `bound`. Returns how many they are.
int64_t sift_keys(const int32_t* keys, int64_t count, int32_t bound, int64_t first, int64_t* words);

/// A bound that at least `k` keys meet, and on most inputs not many more.
int32_t bound_of(const int32_t* keys, int64_t count, int64_t k);

/// Highway's sort needs them.
bool has_vectors();

/// For up to kFewWords, with room past them.
inline constexpr int64_t kFewWords = 32;
void sort_few(int64_t* words, int64_t count);

}  // namespace spmdcheck::cpu
