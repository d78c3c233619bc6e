// `setp`, `set` and `slct`. Every comparison is one of a few, perhaps swapped and perhaps negated.
#include "spmdcheck/kernels/ptx/instructions/formats.h"
#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

enum class Test : uint8_t { equal, less, at_most, apart, ordered };

struct Comparison {
  Test test;
  bool swaps = false;
  bool negates = false;
};

template <Test kTest, class T>
bool passes(T a, T b) {
  if constexpr (kTest == Test::equal) return a == b;
  if constexpr (kTest == Test::less) return a < b;
  if constexpr (kTest == Test::at_most) return a <= b;
  if constexpr (kTest == Test::apart) return (a < b) | (b < a);
  return (a <= b) | (b < a);
}

template <class T>
Handler handler_for(Test test) {
  using enum Test;
  if constexpr (std::is_floating_point_v<T>) {
    if (test > at_most) return test == apart ? lanewise<passes<apart, T>> : lanewise<passes<ordered, T>>;
  }
  return test == equal  ? lanewise<passes<equal, T>>
         : test == less ? lanewise<passes<less, T>>
                        : lanewise<passes<at_most, T>>;
}

Handler handler_for(Test test, Type type) {
  if (ptx::is_float(type)) return type == Type::f64 ? handler_for<double>(test) : handler_for<float>(test);
  const bool is_signed = ptx::is_signed(type);
  if (ptx::bits_of(type) == 64) return is_signed ? handler_for<int64_t>(test) : handler_for<uint64_t>(test);
  if (ptx::bits_of(type) == 32) return is_signed ? handler_for<int32_t>(test) : handler_for<uint32_t>(test);
  return is_signed ? handler_for<int16_t>(test) : handler_for<uint16_t>(test);
}

Comparison take_comparison(Lowering& lowering, Type type) {
  using enum Test;
  constexpr int kForIntegers = 10;
  constexpr std::array<Comparison, 18> kComparisons = {{{equal},
                                                        {apart},
                                                        {less},
                                                        {at_most},
                                                        {less, true},
                                                        {at_most, true},
                                                        {less},
                                                        {at_most},
                                                        {less, true},
                                                        {at_most, true},
                                                        {apart, false, true},
                                                        {equal, false, true},
                                                        {at_most, true, true},
                                                        {less, true, true},
                                                        {at_most, false, true},
                                                        {less, false, true},
                                                        {ordered},
                                                        {ordered, false, true}}};
  const int at = lowering.take_one_of({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ",
                                       "neu", "ltu", "leu", "gtu", "geu", "num", "nan"});
  require(at >= 0 && (ptx::is_float(type) || at < kForIntegers));
  return kComparisons[at].test == apart && !ptx::is_float(type) ? Comparison{equal, false, true}
                                                                : kComparisons[at];
}

/// `variant` is the bit at which the element starts.
uint64_t as_float32(const Instruction& how, const uint64_t* in) {
  const double value = decode(in[0] >> how.variant, how.type);
  return word_of(static_cast<float>(how.flushes ? flushed(value, how.type) : value));
}

/// Of one half, if the type is a pair.
void emit_comparison(Lowering& lowering, Operand to, Comparison comparison, Type type, bool flushes, int half,
                     std::vector<Operand> inputs) {
  if (ptx::is_float(type) && type != Type::f64 && (type != Type::f32 || flushes)) {
    for (Operand& input : inputs) {
      const Operand wide = lowering.temporary(Type::f32);
      lowering.emit({.run = each_lane,
                     .type = ptx::element_of(type),
                     .variant = static_cast<uint8_t>(16 * half),
                     .scalar = as_float32,
                     .flushes = flushes},
                    {wide}, {input}, kScalarSteps);
      input = wide;
    }
    type = Type::f32;
  }
  if (comparison.swaps) std::swap(inputs[0], inputs[1]);
  lowering.emit_pure({.run = handler_for(comparison.test, type),
                      .flip = comparison.negates ? kAllLanes : 0,
                      .role = Role::comparison,
                      .type = type},
                     to, inputs);
}

void lower_slct(Lowering& lowering) {
  const Type type = lowering.take_type();
  const Type tested = lowering.take_type();
  const Operand is_positive = lowering.temporary(Type::pred);
  emit_comparison(lowering, is_positive, {Test::at_most, true}, tested, lowering.take("ftz"), 0,
                  {lowering.source(3, tested), lowering.constant(0, tested)});
  emit_choice(lowering, lowering.target(size_t{0}, type), lowering.source(1, type), lowering.source(2, type),
              is_positive);
}

}  // namespace

bool lower_comparison(Lowering& lowering) {
  if (lowering.opcode() == "slct") return lower_slct(lowering), true;
  const bool is_set = lowering.opcode() == "set";
  if (!is_set && lowering.opcode() != "setp") return false;
  const Type result = is_set ? lowering.take_type() : Type::pred;
  const Type type = lowering.take_type();
  require(ptx::bits_of(type) >= 16);
  const Comparison comparison = take_comparison(lowering, type);
  const bool flushes = lowering.take("ftz");
  const int logic = lowering.take_one_of({"and", "or", "xor"});
  const std::vector inputs = {lowering.source(1, type), lowering.source(2, type)};
  const std::vector<Operand> outputs = lowering.targets(0, result);
  require(outputs.size() == 1 || (outputs.size() == 2 && !is_set));
  if (!is_set && logic < 0 && outputs.size() == 1)
    return emit_comparison(lowering, outputs[0], comparison, type, flushes, 0, inputs), true;

  // A second result is that of the upper halves, or else the opposite of the first.
  std::vector<Operand> answers(ptx::is_pair(type) ? 2 : outputs.size());
  for (int i = 0; i < std::ssize(answers); ++i) {
    Comparison own = comparison;
    own.negates ^= i == 1 && !ptx::is_pair(type);
    emit_comparison(lowering, answers[i] = lowering.temporary(Type::pred), own, type, flushes,
                    ptx::is_pair(type) ? i : 0, inputs);
    if (logic >= 0)
      emit_logic(lowering, std::array{"and", "or", "xor"}[logic], answers[i], answers[i],
                 lowering.source(3, Type::pred));
  }
  for (size_t i = 0; i < outputs.size() && !is_set; ++i)
    emit_copy(lowering, outputs[i], answers[i], Type::pred);
  if (!is_set) return true;
  const uint64_t yes = ptx::is_float(result) ? encode(1, ptx::element_of(result))
                       : answers.size() == 2 ? 0xffff
                                             : UINT32_MAX;
  const auto pick = [&](uint64_t upper) {
    const Operand value = lowering.temporary(result);
    emit_choice(lowering, value, lowering.constant(upper | yes, result), lowering.constant(upper, result),
                answers[0]);
    return value;
  };
  emit_choice(lowering, outputs[0], pick(answers.size() == 2 ? yes << 16 : 0), pick(0), answers.back());
  return true;
}

}  // namespace spmdcheck::emulator
