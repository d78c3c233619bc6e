// Floating-point arithmetic. An approximate instruction gives the nearest float to the true result.
#include <algorithm>
#include <cfenv>
#include <cfloat>
#include <cmath>

#include "spmdcheck/kernels/ptx/instructions/formats.h"
#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

// clang-format off
enum class Arithmetic : uint8_t {
  add, sub, mul, div, min, max, copysign, fast_div,
  fma,
  neg, abs, rcp, sqrt, rsqrt, ex2, lg2, sin, cos, tanh,
};
constexpr std::array<std::string_view, 19> kOpcodes = {
  "add", "sub", "mul", "div", "min", "max", "copysign", "",
  "fma",
  "neg", "abs", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh",
};
// clang-format on

/// Passes over a NaN, and takes -0 to be less than +0.
template <class T>
T lesser(T a, T b) {
  return a == b ? value_in<T>(word_of(a) | word_of(b)) : ((a < b) | (b != b)) ? a : b;
}

template <class T>
[[gnu::always_inline]] inline T compute(Arithmetic operation, T a, T b, T c) {
  using enum Arithmetic;
  switch (operation) {
    case add:
      return a + b;
    case sub:
      return a - b;
    case mul:
      return a * b;
    case div:
      return a / b;
    case min:
      return lesser(a, b);
    case max:
      return -lesser(-a, -b);
    case copysign:
      return std::copysign(b, a);
    case fast_div:
      return std::abs(b) > 0x1p126 ? a * std::copysign(T{0}, b) : a / b;
    case fma:
      return std::fma(a, b, c);
    case neg:
      return -a;
    case abs:
      return std::abs(a);
    case rcp:
      return 1 / a;
    case sqrt:
      return std::sqrt(a);
    case rsqrt:
      return static_cast<T>(1 / std::sqrt(double{a}));
    case ex2:
      return std::exp2(a);
    case lg2:
      return std::log2(a);
    case sin:
      return std::sin(a);
    case cos:
      return std::cos(a);
    default:
      return std::tanh(a);
  }
}

template <bool kFlushes, class T>
T flushed_if(T value) {
  return kFlushes && std::abs(value) < FLT_MIN ? std::copysign(T{0}, value) : value;
}

template <Arithmetic kOperation, class T, bool kFlushes>
T quick(T a, T b, T c) {
  const T result = flushed_if<kFlushes>(
      compute(kOperation, flushed_if<kFlushes>(a), flushed_if<kFlushes>(b), flushed_if<kFlushes>(c)));
  constexpr bool kMovesBits = kOperation == Arithmetic::neg || kOperation == Arithmetic::abs;
  return sizeof(T) == 4 && !kMovesBits && result != result ? value_in<T>(0x7fffffff) : result;
}

/// For rounding to nearest. Null if there is none.
template <Arithmetic kOperation, Arithmetic... kOthers>
Handler quick_handler(Arithmetic operation, const Instruction& how) {
  if (operation == kOperation) {
    return how.type == Type::f64 ? lanewise<quick<kOperation, double, false>>
           : how.flushes         ? lanewise<quick<kOperation, float, true>>
                                 : lanewise<quick<kOperation, float, false>>;
  }
  if constexpr (sizeof...(kOthers) > 0) return quick_handler<kOthers...>(operation, how);
  return nullptr;
}

/// Rounded to an odd last digit if it is inexact, so that it can be rounded again. The product must be exact.
double sum_to_odd(double product, double c) {
  const double total = product + c;
  const double part = total - product;
  const double error = (product - (total - part)) + (c - part);
  const bool is_final = !std::isfinite(total) || error == 0 || word_of(total) % 2 == 1;
  return is_final ? total : std::nextafter(total, error * INFINITY);
}

uint64_t element_result(const Instruction& how, const uint64_t* in, int shift) {
  const Type type = ptx::element_of(how.type);
  const auto operation = static_cast<Arithmetic>(how.variant);
  const auto input = [&](int i) {
    const double value = decode(in[i] >> shift, type);
    return how.flushes ? flushed(value, type) : value;
  };
  const double a = input(0);
  const double b = input(1);
  const double c = input(2);
  if (how.keeps_nan && (std::isnan(a) || std::isnan(b))) return encode(NAN, type);
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const double result = type == Type::f32 ? compute(operation, narrow(a), narrow(b), narrow(c))
                        : type != Type::f64 && operation == Arithmetic::fma ? sum_to_odd(a * b, c)
                                                                            : compute(operation, a, b, c);
  return encode_result(result, type, how);
}

uint64_t float_result(const Instruction& how, const uint64_t* in) {
  return element_result(how, in, 0) | (ptx::is_pair(how.type) ? element_result(how, in, 16) << 16 : 0);
}

/// libm's functions are made of these two.
template <Arithmetic kOperation>
uint64_t plain_float(const Instruction& /*how*/, const uint64_t* in) {
  return word_of(quick < kOperation, float,
                 kOperation == Arithmetic::ex2 >
                                   (value_in<float>(in[0]), value_in<float>(in[1]), value_in<float>(in[2])));
}

void each_lane_directed(Launch& launch, const Instruction& instruction, Lanes lanes) {
  constexpr std::array kModes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
  std::fesetround(kModes[static_cast<size_t>(instruction.rounding)]);
  each_lane(launch, instruction, lanes);
  std::fesetround(FE_TONEAREST);
}

/// `variant` has a bit for each class that passes, in the order below.
uint64_t is_in_class(const Instruction& how, const uint64_t* in) {
  const double value = decode(in[0], how.type);
  const int kind = std::isnan(value) ? 0 : std::isinf(value) ? 1 : flushed(value, how.type) != value ? 2 : 3;
  return how.variant >> kind & 1;
}

void lower_testp(Lowering& lowering, Type type) {
  constexpr std::array<uint8_t, 6> kClasses = {0b1100, 0b0010, 0b1110, 0b0001, 0b1000, 0b0100};
  const int test =
      lowering.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  require(test >= 0);
  lowering.emit({.run = each_lane, .type = type, .variant = kClasses[test], .scalar = is_in_class},
                {lowering.target(size_t{0}, Type::pred)}, {lowering.source(1, type)}, kScalarSteps);
}

}  // namespace

bool lower_float(Lowering& lowering, Type type) {
  using enum Arithmetic;
  if (lowering.opcode() == "testp") return lower_testp(lowering, type), true;
  const auto* named = std::ranges::find(kOpcodes, lowering.opcode() == "mad" ? "fma" : lowering.opcode());
  if (named == kOpcodes.end()) return false;
  auto operation = static_cast<Arithmetic>(named - kOpcodes.begin());
  if (lowering.take_one_of({"approx", "full"}) == 0 && operation == div) operation = fast_div;
  Instruction how{.type = type, .variant = static_cast<uint8_t>(operation)};
  take_float_modifiers(lowering, how);

  const size_t count = operation < fma ? 2 : operation == fma ? 3 : 1;
  require(lowering.argument_count() == count + 1);
  std::vector<Operand> inputs(count);
  for (size_t i = 0; i < count; ++i) inputs[i] = lowering.source(i + 1, type);
  const Operand output = lowering.target(size_t{0}, type);
  const bool is_plain =
      !how.saturates && !how.keeps_nan && (type == Type::f32 || (type == Type::f64 && !how.flushes));
  if (is_plain && how.rounding == Rounding::nearest)
    how.run = quick_handler<add, sub, mul, div, min, max, fma, neg, abs, rcp, sqrt, fast_div>(operation, how);
  if (how.run != nullptr) {
    inputs.resize(3, inputs[0]);
    return lowering.emit_pure(how, output, inputs), true;
  }
  how.run = how.rounding == Rounding::nearest ? each_lane : each_lane_directed;
  how.scalar = float_result;
  if (is_plain && type == Type::f32 && operation == fma && !how.flushes) how.scalar = plain_float<fma>;
  if (is_plain && type == Type::f32 && operation == ex2 && how.flushes) how.scalar = plain_float<ex2>;
  lowering.emit(how, {output}, inputs, (how.scalar == float_result ? 3 : 1) * kScalarSteps);
  return true;
}

}  // namespace spmdcheck::emulator
