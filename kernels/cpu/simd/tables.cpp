// From rows of adjacent lanes to a table of words, and back. The loops are left to the compiler to vectorise.
#include "spmdcheck/kernels/cpu/simd/simd.h"
#include "spmdcheck/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spmdcheck/kernels/cpu/simd/tables.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmdcheck::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void fetch(const T* from, int64_t count) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(from + i, 0, 2);
  __builtin_prefetch(from + count - 1, 0, 2);
}

template <class Bits>
void pack_as(const Strip strip, int64_t first, int64_t* table) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    const Bits* __restrict values = static_cast<const Bits*>(strip.input) + row * strip.stride;
    int64_t* __restrict words = table + row * strip.width;
    if (strip.ahead != 0) fetch(values + strip.ahead, strip.columns);
    for (int64_t i = 0; i < strip.columns; ++i)
      words[i] = word_of(key_of(values[i]) ^ strip.flip, first + row);
    for (int64_t i = strip.columns; i < strip.width; ++i) words[i] = kLastWord;
  }
}

template <class Bits>
void unpack_values(const Strip strip, const int64_t* table, Bits* out) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    const int64_t* __restrict words = table + row * strip.width;
    Bits* __restrict values = out + row * strip.stride;
    fetch(values + strip.ahead, strip.columns);
    int32_t lost = 0;
    for (int64_t i = 0; i < strip.columns; ++i) {
      const int32_t key = key_in(words[i]) ^ strip.flip;
      values[i] = bits_of<Bits>(key);
      lost |= static_cast<int32_t>(loses_bits<Bits>(key));
    }
    for (int64_t i = 0; lost != 0 && i < strip.columns; ++i) {
      if (loses_bits<Bits>(key_in(words[i]) ^ strip.flip))
        values[i] = static_cast<const Bits*>(strip.input)[position_in(words[i]) * strip.stride + i];
    }
  }
}

}  // namespace

void pack_strip(const Strip& strip, int64_t first, int64_t* table) {
  if (strip.bytes == 2) return pack_as<uint16_t>(strip, first, table);
  if (strip.bytes == 4) return pack_as<uint32_t>(strip, first, table);
  pack_as<uint64_t>(strip, first, table);
}

void unpack_strip(const Strip& given, const int64_t* table, int64_t first, void* values, int64_t* indices) {
  const Strip strip = given;
  for (int64_t row = 0; row < strip.rows; ++row) {
    const int64_t* __restrict words = table + row * strip.width;
    int64_t* __restrict out = indices + row * strip.stride;
    fetch(out + strip.ahead, strip.columns);
    for (int64_t i = 0; i < strip.columns; ++i) out[i] = first + position_in(words[i]);
  }
  if (values == nullptr) return;
  if (strip.bytes == 2) return unpack_values(strip, table, static_cast<uint16_t*>(values));
  if (strip.bytes == 4) return unpack_values(strip, table, static_cast<uint32_t*>(values));
  unpack_values(strip, table, static_cast<uint64_t*>(values));
}

}  // namespace spmdcheck::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdcheck::cpu {

HWY_EXPORT(pack_strip);
HWY_EXPORT(unpack_strip);

void pack_strip(const Strip& strip, int64_t first, int64_t* table) {
  HWY_DYNAMIC_DISPATCH(pack_strip)(strip, first, table);
}
void unpack_strip(const Strip& strip, const int64_t* table, int64_t first, void* values, int64_t* indices) {
  HWY_DYNAMIC_DISPATCH(unpack_strip)(strip, table, first, values, indices);
}

}  // namespace spmdcheck::cpu
#endif
