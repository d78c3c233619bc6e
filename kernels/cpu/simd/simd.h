#pragma once

#include <cstdint>

namespace spmdcheck::cpu {

// Sorting and selecting by 32-bit keys. A word is a key in its high half and a position in its low half, so
// no two words of a lane are equal, and any sort of them is stable.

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

// From indices to addresses. With these found a vector at a time, the loops that move values have no branch.

struct Indices {
  const void* data;
  /// int64, or else int32.
  bool wide;
  int64_t stride;

  int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i * stride]
                : static_cast<const int32_t*>(data)[i * stride];
  }
};

/// Elements that are turned aside take this many cells in turn, so that none waits for the one before.
inline constexpr int kSpareCells = 16;
inline constexpr int64_t kNoSlot = -1;

/// Element i with the index `first + slot` goes to `base + slot * slot_bytes + i * step_bytes`.
struct Window {
  uintptr_t base = 0;
  int64_t first = 0;
  int64_t slots = 0;
  int64_t slot_bytes = 0;
  int64_t step_bytes = 0;
  /// A power of two.
  int64_t cell_bytes = 0;
  /// The spare cells for indices that are not among the slots.
  uintptr_t outside = 0;
  /// A slot that has spare cells of its own.
  int64_t hot = kNoSlot;
  uintptr_t hot_cells = 0;
};

void locate(const Indices& indices, int64_t count, const Window& window, uintptr_t* places);

/// Of contiguous indices. Meanwhile it prefetches as many from `next`.
bool all_equal(const Indices& indices, int64_t count, const void* next);

const char* instruction_set();
bool pass_over_instruction_sets(int count);

// Sums and maps over contiguous floats, for instance_norm.

struct Floats {
  void* data;
  /// bfloat16, or else float32.
  bool bfloat;

  Floats operator+(int64_t offset) const {
    return {static_cast<char*>(data) + offset * (bfloat ? 2 : 4), bfloat};
  }
};

/// Moments that are merged in double, so that their error does not grow with the length.
struct Spread {
  double count = 0;
  double mean = 0;
  double m2 = 0;

  void merge(const Spread& other) {
    if (other.count == 0) return;
    if (count == 0) {
      *this = other;
      return;
    }
    const double share = other.count / (count + other.count);
    const double gap = other.mean - mean;
    m2 += other.m2 + gap * gap * count * share;
    mean = mean * (1 - share) + other.mean * share;
    count += other.count;
  }
};

struct Sums {
  double grad = 0;
  double dot = 0;

  void merge(const Sums& other) {
    grad += other.grad;
    dot += other.dot;
  }
};

struct Standard {
  float mean;
  float rstd;
};

Spread spread_of(Floats input, int64_t count);
/// out = (input - mean) * rstd * weight + bias. Meanwhile it prefetches as much from `next`.
void scale_row(Floats input, int64_t count, Standard standard, float weight, float bias, Floats out,
               Floats next);

Sums sums_of(Floats grad, Floats input, int64_t count, Standard standard);
/// out = (grad - mean_grad - normalised input * mean_dot) * scale
void gradient_row(Floats grad, Floats input, int64_t count, Standard standard, float mean_grad,
                  float mean_dot, float scale, Floats out);

}  // namespace spmdcheck::cpu
