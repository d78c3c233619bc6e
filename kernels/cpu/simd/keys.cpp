#include <algorithm>

#include "spmdcheck/kernels/cpu/simd/simd.h"
#include "spmdcheck/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spmdcheck/kernels/cpu/simd/keys.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmdcheck::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using KeyTag = hn::CappedTag<int32_t, 16>;
using WordTag = hn::CappedTag<int64_t, 8>;
constexpr KeyTag kKeys;
constexpr WordTag kWords;
constexpr int64_t kKeyLanes = hn::MaxLanes(kKeys);
constexpr int64_t kWordLanes = hn::MaxLanes(kWords);

template <class Bits>
void float_keys_as(const Bits* floats, int64_t count, int32_t flip, int32_t* keys) {
  constexpr int kShift = 32 - 8 * sizeof(Bits);
  int64_t i = 0;
  for (; i + kKeyLanes <= count; i += kKeyLanes) {
    __builtin_prefetch(floats + i + 4096 / sizeof(Bits), 0, 2);
    auto bits = hn::Zero(kKeys);
    if constexpr (kShift == 0) {
      bits = hn::LoadU(kKeys, floats + i);
    } else {
      bits = hn::ShiftLeft<kShift>(hn::PromoteTo(kKeys, hn::LoadU(hn::Rebind<Bits, KeyTag>(), floats + i)));
    }
    const auto magnitude = bits & hn::Set(kKeys, INT32_MAX);
    const auto sign = hn::BroadcastSignBit(bits);
    const auto key = hn::IfThenElse(magnitude > hn::Set(kKeys, 0x7f800000), hn::Set(kKeys, INT32_MAX),
                                    (magnitude ^ sign) - sign);
    hn::StoreU(key ^ hn::Set(kKeys, flip), kKeys, keys + i);
  }
  for (; i < count; ++i) keys[i] = key_of_float(static_cast<uint32_t>(floats[i]) << kShift) ^ flip;
}

bool fit_in_keys(const int64_t* values, int64_t count) {
  uint64_t bits = 0;
  const auto add = [&](int64_t i) { bits |= static_cast<uint64_t>(values[i]) + (uint64_t{1} << 31); };
  int64_t at = 0;
  for (; at + 64 <= count; at += 64) {
    for (int64_t i = 0; i < 64; i += 8) __builtin_prefetch(values + at + i + 512, 0, 2);
    for (int64_t i = 0; i < 64; ++i) add(at + i);
  }
  for (; at < count; ++at) add(at);
  return bits >> 32 == 0;
}

bool make_keys(const void* values, int width, int64_t count, int32_t flip, int32_t* keys) {
  if (width == 8) {
    const bool fit = fit_in_keys(static_cast<const int64_t*>(values), count);
    for (int64_t i = 0; i < count; ++i) keys[i] = key_of(static_cast<const uint64_t*>(values)[i]) ^ flip;
    return fit;
  }
  width == 2 ? float_keys_as(static_cast<const uint16_t*>(values), count, flip, keys)
             : float_keys_as(static_cast<const int32_t*>(values), count, flip, keys);
  return true;
}

HWY_INLINE hn::Vec<WordTag> shifted(const int32_t* keys) {
  return hn::ShiftLeft<kPositionBits>(hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<int32_t, WordTag>(), keys)));
}

void pack_keys(const int32_t* keys, int64_t count, int64_t first, int64_t* words) {
  auto positions = hn::Iota(kWords, word_of(0, first));
  int64_t i = 0;
  for (; i + kWordLanes <= count; i += kWordLanes, positions += hn::Set(kWords, kWordLanes))
    hn::StoreU(shifted(keys + i) + positions, kWords, words + i);
  for (; i < count; ++i) words[i] = word_of(keys[i], first + i);
}

/// Bit i is set if keys[i] is at most the bound.
HWY_INLINE uint64_t within(const int32_t* keys, hn::Vec<KeyTag> bound) {
  uint8_t bytes[8];
  hn::StoreMaskBits(kKeys, hn::LoadU(kKeys, keys) > bound, bytes);
  // A load that is wider than the store before it would stall.
  const uint64_t above = kKeyLanes > 8 ? bytes[0] | bytes[1] << 8 : bytes[0];
  return above ^ ((uint64_t{1} << kKeyLanes) - 1);
}

/// The same for up to 64 keys.
HWY_INLINE uint64_t all_within(const int32_t* keys, int64_t size, int32_t bound) {
  uint64_t bits = 0;
  if (size == 64) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < 64; i += kKeyLanes) bits |= within(keys + i, hn::Set(kKeys, bound)) << i;
    return bits;
  }
  for (int64_t i = 0; i < size; i += kKeyLanes) bits |= within(keys + i, hn::Set(kKeys, bound)) << i;
  return bits & ((uint64_t{1} << size) - 1);
}

HWY_INLINE int64_t* pack_marked(const int32_t* keys, uint64_t bits, int64_t first, int64_t* words) {
  for (; bits != 0; bits &= bits - 1) {
    const int at = __builtin_ctzll(bits);
    *words++ = word_of(keys[at], first + at);
  }
  return words;
}

int64_t sift_keys(const int32_t* keys, int64_t count, int32_t bound, int64_t first, int64_t* words) {
  int64_t* end = words;
  for (int64_t at = 0; at < count; at += 64)
    end = pack_marked(keys + at, all_within(keys + at, std::min<int64_t>(64, count - at), bound), first + at,
                      end);
  return end - words;
}

int64_t sift_between(const int32_t* keys, int64_t count, int32_t low, int32_t high, int64_t first,
                     int64_t* words, int64_t& below) {
  int64_t* end = words;
  for (int64_t at = 0; at < count; at += 64) {
    const int64_t size = std::min<int64_t>(64, count - at);
    const uint64_t lesser = low == INT32_MIN ? 0 : all_within(keys + at, size, low - 1);
    below += __builtin_popcountll(lesser);
    end = pack_marked(keys + at, all_within(keys + at, size, high) & ~lesser, first + at, end);
  }
  return end - words;
}

/// The keys are dealt into about 2k piles. The k-th smallest of the piles' least keys is the bound.
int32_t bound_of(const int32_t* keys, int64_t count, int64_t k) {
  constexpr int64_t kMostPiles = 512;
  const int64_t piles = (2 * k + 15) / 16 * 16;
  if (piles > kMostPiles || count < 2 * piles) return INT32_MAX;
  HWY_ALIGN int32_t least[kMostPiles];
  for (int64_t pile = 0; pile < piles; pile += kKeyLanes) {
    auto lowest = hn::LoadU(kKeys, keys + pile);
    for (int64_t i = pile + piles; i + kKeyLanes <= count; i += piles)
      lowest = hn::Min(lowest, hn::LoadU(kKeys, keys + i));
    hn::Store(lowest, kKeys, least + pile);
  }
  // It is the greatest of those that have fewer than k below them.
  auto bound = hn::Set(kKeys, INT32_MIN);
  for (int64_t pile = 0; pile < piles; pile += kKeyLanes) {
    const auto own = hn::Load(kKeys, least + pile);
    auto below = hn::Zero(kKeys);
    for (int64_t i = 0; i < piles; ++i)
      below = hn::IfThenElse(hn::Set(kKeys, least[i]) < own, below + hn::Set(kKeys, 1), below);
    bound = hn::IfThenElse(below < hn::Set(kKeys, static_cast<int32_t>(k)), hn::Max(bound, own), bound);
  }
  return hn::GetLane(hn::MaxOfLanes(kKeys, bound));
}

bool has_vectors() { return HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128; }

/// A word's place is the number of words below it.
void sort_few(int64_t* words, int64_t count) {
  HWY_ALIGN int64_t copy[kFewWords];
  HWY_ALIGN int64_t ranks[kFewWords];
  for (int64_t begin = 0; begin < count; begin += kWordLanes) {
    const auto own = hn::LoadU(kWords, words + begin);
    auto below = hn::Zero(kWords);
    for (int64_t i = 0; i < count; ++i)
      below = hn::IfThenElse(hn::Set(kWords, words[i]) < own, below + hn::Set(kWords, 1), below);
    hn::Store(own, kWords, copy + begin);
    hn::Store(below, kWords, ranks + begin);
  }
  for (int64_t i = 0; i < count; ++i) words[ranks[i]] = copy[i];
}

}  // namespace spmdcheck::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdcheck::cpu {

HWY_EXPORT(make_keys);
HWY_EXPORT(fit_in_keys);
HWY_EXPORT(pack_keys);
HWY_EXPORT(sift_keys);
HWY_EXPORT(sift_between);
HWY_EXPORT(bound_of);
HWY_EXPORT(has_vectors);
HWY_EXPORT(sort_few);

bool make_keys(const void* values, int width, int64_t count, int32_t flip, int32_t* keys) {
  return HWY_DYNAMIC_DISPATCH(make_keys)(values, width, count, flip, keys);
}
bool fit_in_keys(const int64_t* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(fit_in_keys)(values, count);
}
void pack_keys(const int32_t* keys, int64_t count, int64_t first, int64_t* words) {
  HWY_DYNAMIC_DISPATCH(pack_keys)(keys, count, first, words);
}
int64_t sift_keys(const int32_t* keys, int64_t count, int32_t bound, int64_t first, int64_t* words) {
  return HWY_DYNAMIC_DISPATCH(sift_keys)(keys, count, bound, first, words);
}
int64_t sift_between(const int32_t* keys, int64_t count, int32_t low, int32_t high, int64_t first,
                     int64_t* words, int64_t& below) {
  return HWY_DYNAMIC_DISPATCH(sift_between)(keys, count, low, high, first, words, below);
}
int32_t bound_of(const int32_t* keys, int64_t count, int64_t k) {
  return HWY_DYNAMIC_DISPATCH(bound_of)(keys, count, k);
}
bool has_vectors() { return HWY_DYNAMIC_DISPATCH(has_vectors)(); }
void sort_few(int64_t* words, int64_t count) { HWY_DYNAMIC_DISPATCH(sort_few)(words, count); }

}  // namespace spmdcheck::cpu
#endif
