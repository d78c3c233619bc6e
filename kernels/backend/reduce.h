// Elementwise reduction of host buffers, for the communicators that stage data and for the emulated NCCL.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

#include "spmdcheck/core/placement.h"
#include "spmdcheck/kernels/backend/small_floats.h"

namespace spmdcheck::detail {

/// How a number type is stored: as itself, or as the bits of a small float.
template <class T>
struct Stored {
  static constexpr T encode(T value) { return value; }
  static constexpr T decode(T value) { return value; }
};

/// As in NCCL, max and min drop a NaN.
template <class T>
T reduce_pair(Reduction reduction, T a, T b) {
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == Reduction::max) return b > a || std::isnan(a) ? b : a;
  if (reduction == Reduction::min) return b < a || std::isnan(a) ? b : a;
  if (reduction == Reduction::prod) return static_cast<T>(static_cast<Ring>(a) * static_cast<Ring>(b));
  return static_cast<T>(static_cast<Ring>(a) + static_cast<Ring>(b));
}

/// Combines `count` elements of each term in order, rounding at every step. `out` may be one of the terms.
///
/// An average is NCCL's. Floats are first multiplied by 1 / ranks, itself rounded to their type, so the sum
/// cannot overflow. Integers are summed, which may wrap, and then divided towards zero.
template <class Format>
void reduce_as(std::span<const std::byte* const> terms, std::byte* out, size_t count, Reduction reduction) {
  using Bits = decltype(Format::encode({}));
  using Number = decltype(Format::decode({}));
  const auto rounded = [](Number value) { return Format::decode(Format::encode(value)); };
  const auto ranks = static_cast<Number>(terms.size());
  const bool scales = reduction == Reduction::avg && std::is_floating_point_v<Number>;
  const Number scale = rounded(static_cast<Number>(1 / ranks));
  const auto load = [&](const std::byte* term, size_t i) {
    Bits bits;
    std::memcpy(&bits, term + i * sizeof bits, sizeof bits);
    return scales ? rounded(static_cast<Number>(Format::decode(bits) * scale)) : Format::decode(bits);
  };
  for (size_t i = 0; i < count; ++i) {
    Number total = load(terms[0], i);
    for (const std::byte* term : terms.subspan(1))
      total = rounded(reduce_pair(reduction, total, load(term, i)));
    if (reduction == Reduction::avg && !scales) total /= ranks;
    const Bits bits = Format::encode(total);
    std::memcpy(out + i * sizeof bits, &bits, sizeof bits);
  }
}

/// Calls `f` with the format of a dtype.
template <class F>
decltype(auto) with_format(DType dtype, const F& f) {
  switch (dtype) {
    case DType::float64:
      return f(Stored<double>{});
    case DType::float32:
      return f(Stored<float>{});
    case DType::float16:
      return f(Float16{});
    case DType::bfloat16:
      return f(BFloat16{});
    case DType::int64:
      return f(Stored<int64_t>{});
    case DType::int32:
      return f(Stored<int32_t>{});
    default:
      return f(Stored<uint8_t>{});
  }
}

}  // namespace spmdcheck::detail
