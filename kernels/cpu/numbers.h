// The types that tensors hold.
#pragma once

#include <bit>
#include <cstdint>

#include "spmdcheck/kernels/backend/call_data.h"

namespace spmdcheck::cpu {

struct BFloat16 {
  BFloat16() = default;
  /// Rounds to nearest, and ties to even. Every NaN gets the bits that the vector code gives it.
  explicit BFloat16(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    bits = static_cast<uint16_t>((value != value ? 0x7fc00000 : all + 0x7fff + (all >> 16 & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

/// Calls `body` with a float or a BFloat16.
template <class Body>
auto with_float(DType dtype, const Body& body) {
  if (dtype == DType::float32) return body(float{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  throw detail::Declined("a tensor");
}

/// The same, or with an int64_t.
template <class Body>
auto with_value(DType dtype, const Body& body) {
  if (dtype == DType::int64) return body(int64_t{});
  return with_float(dtype, body);
}

inline void require_value(DType dtype) {
  with_value(dtype, [](auto /*value*/) {});
}

/// Calls `body` with an unsigned integer of 2, 4 or 8 bytes.
template <class Body>
void with_bits(int width, const Body& body) {
  if (width == 2) return body(uint16_t{});
  if (width == 4) return body(uint32_t{});
  body(uint64_t{});
}

}  // namespace spmdcheck::cpu
