// Arithmetic and logic on integers and predicates.
#include <algorithm>

#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

// clang-format off
template <class T> T sum(T a, T b) { return a + b; }
template <class T> T difference(T a, T b) { return a - b; }
template <class T> T product(T a, T b) { return a * b; }
template <class T> T product_plus(T a, T b, T c) { return a * b + c; }
template <class T> T negative(T a) { return -a; }
template <class T> T both(T a, T b) { return a & b; }
template <class T> T either(T a, T b) { return a | b; }
template <class T> T one_of(T a, T b) { return a ^ b; }
template <class T> T complement(T a) { return ~a; }
template <class T> T shifted_left(T a, uint32_t by) { return by < 8 * sizeof(T) ? a << by : 0; }
template <class T> T least(T a, T b) { return b < a ? b : a; }
template <class T> T greatest(T a, T b) { return a < b ? b : a; }
template <class Result, class T> Result wide_product(T a, T b) { return static_cast<Result>(a) * b; }
// clang-format on

template <class T>
T shifted_right(T a, uint32_t by) {
  constexpr uint32_t kBits = 8 * sizeof(T);
  if constexpr (std::is_signed_v<T>) return a >> std::min(by, kBits - 1);
  return by < kBits ? a >> by : 0;
}

// The low bits of these results are the same whatever the sign, and whatever garbage lies above 16 bits.
// NOLINTBEGIN(bugprone-macro-parentheses): `f` is a template
#define SPMDCHECK_BY_WIDTH(f) (ptx::bits_of(type) == 64 ? lanewise<f<uint64_t>> : lanewise<f<uint32_t>>)
#define SPMDCHECK_BY_SIGN(f, bits) \
  (ptx::is_signed(type) ? lanewise<f<int##bits##_t>> : lanewise<f<uint##bits##_t>>)
#define SPMDCHECK_BY_TYPE(f)                             \
  (ptx::bits_of(type) == 64   ? SPMDCHECK_BY_SIGN(f, 64) \
   : ptx::bits_of(type) == 32 ? SPMDCHECK_BY_SIGN(f, 32) \
                              : SPMDCHECK_BY_SIGN(f, 16))
// NOLINTEND(bugprone-macro-parentheses)

template <uint32_t (*kFunction)(uint32_t, uint32_t)>
void on_predicates(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const auto input = [&](size_t i) { return *launch.values<Lanes>(instruction.operands[i]); };
  launch.write_predicate(instruction.operands[0], kFunction(input(1), input(2)), lanes);
}

/// A GPU gives garbage for a division by zero, and goes on.
template <class T, bool kRemainder>
void divide(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const auto* dividends = launch.values<Word<T>>(instruction.operands[1]);
  const auto* divisors = launch.values<Word<T>>(instruction.operands[2]);
  auto* results = launch.values<Word<T>>(instruction.operands[0]);
  launch.rank.fuel -= std::popcount(lanes) / 4;
  for_each_lane(lanes, [&](unsigned lane) {
    const T a = value_in<T>(dividends[lane]);
    const T b = value_in<T>(divisors[lane]);
    if (b == 0) {
      fail(FaultKind::crash, "an integer division by zero, in " + lane_text(launch, lane) + " at " +
                                 place_text(launch, launch.place_of(instruction)));
    }
    const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);
    results[lane] =
        negates ? (kRemainder ? 0 : -word_of(a)) : word_of(static_cast<T>(kRemainder ? a % b : a / b));
  });
}

template <bool kRemainder>
Handler division(Type type) {
  const bool is_signed = ptx::is_signed(type);
  if (ptx::bits_of(type) == 64) return is_signed ? divide<int64_t, kRemainder> : divide<uint64_t, kRemainder>;
  if (ptx::bits_of(type) == 32) return is_signed ? divide<int32_t, kRemainder> : divide<uint32_t, kRemainder>;
  return is_signed ? divide<int16_t, kRemainder> : divide<uint16_t, kRemainder>;
}

uint64_t high_product(const Instruction& how, const uint64_t* in) {
  return static_cast<__uint128_t>(number_in(in[0], how.type)) * number_in(in[1], how.type) >>
         ptx::bits_of(how.type);
}

/// Of the low 24 bits of each; `variant` is how far the 48-bit result is shifted.
uint64_t product_24(const Instruction& how, const uint64_t* in) {
  return static_cast<uint64_t>(
      (number_in(in[0] << 8, how.type) >> 8) * (number_in(in[1] << 8, how.type) >> 8) >> how.variant);
}

/// With a carry or a borrow as its third input. `variant` is 1 for a difference.
Wide carried(const Instruction& how, const uint64_t* in) {
  const Type type = ptx::bits_of(how.type) == 64 ? Type::u64 : Type::u32;
  const Wide other = number_in(in[1], type) + in[2];
  return number_in(in[0], type) + (how.variant == 0 ? other : -other);
}

uint64_t saturated_sum(const Instruction& how, const uint64_t* in) {
  const Wide other = number_in(in[1], how.type);
  return std::clamp<Wide>(number_in(in[0], how.type) + (how.variant == 0 ? other : -other), INT32_MIN,
                          INT32_MAX);
}

class IntegerLowering {
 public:
  IntegerLowering(Lowering& lowering, Type type) : lowering_(lowering), type_(type) {}

  bool run() {
    const std::string_view opcode = lowering_.opcode();
    const Type type = type_;
    if (opcode == "add" || opcode == "addc" || opcode == "sub" || opcode == "subc")
      return add(opcode[0] == 's', opcode.ends_with('c'), in(1), in(2));
    if (opcode == "mul" || opcode == "mad" || opcode == "madc" || opcode == "mul24" || opcode == "mad24")
      return multiply();
    if (opcode == "div" || opcode == "rem") {
      lowering_.emit({.run = opcode == "rem" ? division<true>(type) : division<false>(type), .type = type},
                     {out()}, {in(1), in(2)});
      return true;
    }
    if (opcode == "and") {
      // The optimiser may scale an offset to bytes first.
      const uint64_t mask = lowering_.term(2).number;
      const int scale = std::countr_zero(mask);
      const bool truncates = ptx::bits_of(type) == 64 && scale <= 4 && mask >> scale == UINT32_MAX;
      return pure(SPMDCHECK_BY_WIDTH(both), {in(1), in(2)}, truncates ? Role::truncation : Role::other);
    }
    if (opcode == "or") return pure(SPMDCHECK_BY_WIDTH(either), {in(1), in(2)});
    if (opcode == "xor") return pure(SPMDCHECK_BY_WIDTH(one_of), {in(1), in(2)});
    if (opcode == "not") return pure(SPMDCHECK_BY_WIDTH(complement), {in(1)});
    if (opcode == "neg") return pure(SPMDCHECK_BY_WIDTH(negative), {in(1)});
    if (opcode == "min") return pure(SPMDCHECK_BY_TYPE(least), {in(1), in(2)});
    if (opcode == "max") return pure(SPMDCHECK_BY_TYPE(greatest), {in(1), in(2)});
    if (opcode == "shl")
      return pure(SPMDCHECK_BY_WIDTH(shifted_left), {in(1), lowering_.source(2, Type::u32)}, Role::shift);
    if (opcode == "shr")
      return pure(SPMDCHECK_BY_TYPE(shifted_right), {in(1), lowering_.source(2, Type::u32)});
    if (opcode == "abs")
      return scalar([](const Instruction& how, const uint64_t* x) { return distance(x[0], 0, how.type); },
                    out(), {in(1)});
    if (opcode == "sad") {
      return scalar(
          [](const Instruction& how, const uint64_t* x) { return distance(x[0], x[1], how.type) + x[2]; },
          out(), {in(1), in(2), in(3)});
    }
    return lower_bit_field(lowering_, type);
  }

 private:
  static uint64_t distance(uint64_t a, uint64_t b, Type type) {
    const Wide gap = number_in(a, type) - number_in(b, type);
    return gap < 0 ? -gap : gap;
  }

  Operand in(size_t i) { return lowering_.source(i, type_); }
  Operand out() { return lowering_.target(size_t{0}, type_); }

  bool pure(Handler run, const std::vector<Operand>& inputs, Role role = Role::other) {
    lowering_.emit_pure({.run = run, .role = ptx::bits_of(type_) >= 32 ? role : Role::other, .type = type_},
                        out(), inputs);
    return true;
  }

  bool scalar(Scalar function, Operand to, const std::vector<Operand>& inputs, int variant = 0) {
    lowering_.emit(
        {.run = each_lane, .type = type_, .variant = static_cast<uint8_t>(variant), .scalar = function}, {to},
        inputs, kScalarSteps);
    return true;
  }

  bool add(bool subtracts, bool takes_carry, Operand a, Operand b) {
    const Type type = type_;
    if (lowering_.take("sat")) return scalar(saturated_sum, out(), {a, b}, subtracts);
    const bool gives_carry = lowering_.take("cc");
    if (!takes_carry && !gives_carry) {
      return pure(subtracts ? SPMDCHECK_BY_WIDTH(difference) : SPMDCHECK_BY_WIDTH(sum), {a, b},
                  subtracts ? Role::difference : Role::sum);
    }
    const std::vector inputs = {a, b, takes_carry ? lowering_.carry() : lowering_.constant(0, Type::u32)};
    const Operand result = lowering_.temporary(type);
    scalar([](const Instruction& how, const uint64_t* x) -> uint64_t { return carried(how, x); }, result,
           inputs, subtracts);
    if (gives_carry) {
      scalar([](const Instruction& how,
                const uint64_t* x) -> uint64_t { return carried(how, x) >> ptx::bits_of(how.type) & 1; },
             lowering_.carry(), inputs, subtracts);
    }
    emit_copy(lowering_, out(), result, type);
    return true;
  }

  bool multiply() {
    const std::string_view opcode = lowering_.opcode();
    const bool adds = opcode.starts_with("mad");
    const int part = lowering_.take_one_of({"lo", "hi", "wide"});
    const Type type = type_;
    const std::vector factors = {in(1), in(2)};
    require(part >= 0 && (part < 2 || ptx::bits_of(type) < 64));
    if (part == 0 && opcode == "mad" && !lowering_.has("cc"))
      return pure(SPMDCHECK_BY_WIDTH(product_plus), {factors[0], factors[1], in(3)}, Role::product);
    if (part == 2) type_ = static_cast<Type>(static_cast<int>(type) + 1);
    const Operand result = adds ? lowering_.temporary(type_) : out();
    if (opcode.ends_with("24")) {
      scalar(product_24, result, factors, 16 * part);
    } else if (part == 1) {
      scalar(high_product, result, factors);
    } else {
      const bool is_signed = ptx::is_signed(type);
      const Handler run = part == 0 ? SPMDCHECK_BY_WIDTH(product)
                          : ptx::bits_of(type) == 32
                              ? (is_signed ? lanewise<wide_product<int64_t, int32_t>>
                                           : lanewise<wide_product<uint64_t, uint32_t>>)
                          : is_signed ? lanewise<wide_product<int32_t, int16_t>>
                                      : lanewise<wide_product<uint32_t, uint16_t>>;
      lowering_.emit_pure(
          {.run = run, .role = ptx::bits_of(type) >= 32 ? Role::product : Role::other, .type = type}, result,
          factors);
    }
    return !adds || add(false, opcode == "madc", result, in(3));
  }

  Lowering& lowering_;
  Type type_;
};

}  // namespace

void emit_logic(Lowering& lowering, std::string_view operation, Operand to, Operand a, Operand b) {
  require(operation == "and" || operation == "or" || operation == "xor");
  const Handler run = operation == "and"  ? on_predicates<both<uint32_t>>
                      : operation == "or" ? on_predicates<either<uint32_t>>
                                          : on_predicates<one_of<uint32_t>>;
  lowering.emit_pure({run}, to, {a, b});
}

void emit_sum(Lowering& lowering, Operand to, Operand from, uint64_t added) {
  lowering.emit_pure({.run = lanewise<sum<uint64_t>>, .role = Role::sum}, to,
                     {from, lowering.constant(added, Type::u64)});
}

bool lower_integer(Lowering& lowering, Type type) {
  if (type != Type::pred) return ptx::bits_of(type) >= 16 && IntegerLowering(lowering, type).run();
  const Operand to = lowering.target(size_t{0}, type);
  const Operand first = lowering.source(1, type);
  lowering.opcode() == "not" ? emit_not(lowering, to, first)
                             : emit_logic(lowering, lowering.opcode(), to, first, lowering.source(2, type));
  return true;
}

}  // namespace spmdcheck::emulator
