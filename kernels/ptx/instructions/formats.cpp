#include "spmdcheck/kernels/ptx/instructions/formats.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  /// Zeros below the fraction.
  int padding = 0;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  /// e4m3 has no infinity, and uses all of its top exponent but the one NaN.
  uint64_t infinity() const {
    return exponent_bits == 4 ? sign() - 1 : sign() - (uint64_t{1} << fraction_bits);
  }
};

Format format_of(Type type) {
  switch (type) {
    case Type::f16:
      return {5, 10};
    case Type::bf16:
      return {8, 7};
    case Type::tf32:
      return {8, 10, 13};
    case Type::e4m3:
      return {4, 3};
    case Type::e5m2:
      return {5, 2};
    case Type::f64:
      return {11, 52};
    default:
      return {8, 23};
  }
}

/// For an exponent that a normal double has.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// Of `digits` times 2 to the `exponent`.
uint64_t rounded(const Format& format, bool is_negative, uint64_t digits, int exponent, Rounding rounding,
                 bool stays_finite) {
  const uint64_t sign = is_negative ? format.sign() : 0;
  if (digits == 0) return sign << format.padding;
  const int top = exponent + static_cast<int>(std::bit_width(digits)) - 1;
  const int field = std::clamp(top + format.bias(), 1, 1 << format.exponent_bits);
  const int dropped = std::min(std::max(top, 1 - format.bias()) - format.fraction_bits - exponent, 66);
  const __uint128_t scaled = static_cast<__uint128_t>(digits) << std::max(-dropped, 0);
  const __uint128_t unit = static_cast<__uint128_t>(1) << std::max(dropped, 0);
  const auto kept = static_cast<uint64_t>(scaled >> std::max(dropped, 0));
  const __uint128_t twice_rest = 2 * (scaled & (unit - 1));
  const bool is_outwards = rounding == (is_negative ? Rounding::down : Rounding::up);
  const bool is_nearest = rounding == Rounding::nearest || rounding == Rounding::away;
  const bool goes_up = !is_nearest          ? is_outwards && twice_rest != 0
                       : twice_rest == unit ? rounding == Rounding::away || kept % 2 == 1
                                            : twice_rest > unit;
  const uint64_t magnitude =
      (static_cast<uint64_t>(field - 1) << format.fraction_bits) + kept + (goes_up ? 1 : 0);
  const uint64_t most = format.infinity() - (stays_finite || !(is_nearest || is_outwards) ? 1 : 0);
  return (sign | std::min(magnitude, most)) << format.padding;
}

}  // namespace

double decode(uint64_t bits, Type type) {
  if (type == Type::f64) return std::bit_cast<double>(bits);
  if (type == Type::f32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const Format format = format_of(type);
  bits >>= format.padding;
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  const uint64_t magnitude = bits & (format.sign() - 1);
  if (magnitude >= format.infinity())
    return magnitude > format.infinity() || type == Type::e4m3 ? NAN : sign * INFINITY;
  const int field = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
  const uint64_t digits = magnitude - (static_cast<uint64_t>(field - 1) << format.fraction_bits);
  return sign * static_cast<double>(digits) * power_of_two(field - format.bias() - format.fraction_bits);
}

uint64_t encode(double value, Type type, Rounding rounding, bool stays_finite) {
  const auto bits = std::bit_cast<uint64_t>(value);
  if (type == Type::f64) return bits;
  const Format format = format_of(type);
  if (std::isnan(value)) return (format.sign() - 1) << format.padding;
  if (std::isinf(value)) rounding = Rounding::nearest;
  const auto field = static_cast<int>(bits >> 52 & 0x7ff);
  const uint64_t digits = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{field != 0} << 52;
  return rounded(format, std::signbit(value), digits, std::max(field, 1) - 1075, rounding, stays_finite);
}

uint64_t encode_integer(uint64_t magnitude, bool is_negative, Type type, Rounding rounding) {
  return rounded(format_of(type), is_negative, magnitude, 0, rounding, false);
}

double flushed(double value, Type type) {
  return std::abs(value) < power_of_two(1 - format_of(type).bias()) ? std::copysign(0.0, value) : value;
}

uint64_t encode_result(double value, Type type, const Instruction& how) {
  if (how.saturates) value = value > 0 ? std::min(value, 1.0) : 0;
  if (how.clamps_at_zero && value <= 0) value = 0;
  const uint64_t bits = encode(value, type, how.rounding, how.stays_finite);
  return how.flushes && flushed(decode(bits, type), type) == 0 ? bits & format_of(type).sign() : bits;
}

uint64_t float_sum(uint64_t a, uint64_t b, Type type, bool flushes) {
  if (ptx::is_pair(type)) {
    const Type half = ptx::element_of(type);
    return float_sum(a, b, half, flushes) | float_sum(a >> 16, b >> 16, half, flushes) << 16;
  }
  const auto value = [&](double exact) { return flushes ? flushed(exact, type) : exact; };
  return encode(value(value(decode(a, type)) + value(decode(b, type))), type);
}

void take_float_modifiers(Lowering& lowering, Instruction& instruction) {
  instruction.rounding =
      static_cast<Rounding>(std::max(lowering.take_one_of({"rn", "rz", "rm", "rp", "rna"}), 0));
  instruction.flushes = lowering.take("ftz");
  instruction.saturates = lowering.take("sat");
  instruction.stays_finite = lowering.take("satfinite");
  instruction.clamps_at_zero = lowering.take("relu");
  instruction.keeps_nan = lowering.take("NaN");
}

}  // namespace spmdcheck::emulator
