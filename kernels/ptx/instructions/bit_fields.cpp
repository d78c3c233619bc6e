// Instructions on the bits and bytes within an integer.
#include <algorithm>

#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

uint64_t low_bits(uint64_t count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

uint64_t count_ones(const Instruction& /*how*/, const uint64_t* in) { return std::popcount(in[0]); }
uint64_t leading_zeros(const Instruction& how, const uint64_t* in) {
  return ptx::bits_of(how.type) - std::bit_width(in[0]);
}
uint64_t logical_not(const Instruction& how, const uint64_t* in) { return extended(in[0], how.type) == 0; }

/// The highest bit that is not the sign. With `variant`, how far it is from the top.
uint64_t find_bit(const Instruction& how, const uint64_t* in) {
  const uint64_t value = extended(in[0], how.type);
  const uint64_t width = std::bit_width(ptx::is_signed(how.type) && value >> 63 != 0 ? ~value : value);
  return width == 0 ? UINT32_MAX : how.variant != 0 ? ptx::bits_of(how.type) - width : width - 1;
}

uint64_t reversed(const Instruction& how, const uint64_t* in) {
  uint64_t result = 0;
  for (int bit = 0; bit < ptx::bits_of(how.type); ++bit) result = result << 1 | (in[0] >> bit & 1);
  return result;
}

uint64_t extract_field(const Instruction& how, const uint64_t* in) {
  const uint64_t value = extended(in[0], how.type);
  const uint64_t first = in[1] & 0xff;
  const uint64_t length = in[2] & 0xff;
  const bool is_signed = ptx::is_signed(how.type);
  const uint64_t rest = is_signed    ? static_cast<int64_t>(value) >> std::min<uint64_t>(first, 63)
                        : first < 64 ? value >> first
                                     : 0;
  const bool is_negative = is_signed && length > 0 && (rest >> std::min<uint64_t>(length - 1, 63) & 1) != 0;
  return is_negative ? rest | ~low_bits(length) : rest & low_bits(length);
}

uint64_t insert_field(const Instruction& /*how*/, const uint64_t* in) {
  const uint64_t first = in[2] & 0xff;
  if (first >= 64) return in[1];
  const uint64_t field = low_bits(in[3] & 0xff) << first;
  return (in[1] & ~field) | (in[0] << first & field);
}

/// The n-th set bit of a mask, upwards or downwards from a position.
uint64_t find_nth(const Instruction& /*how*/, const uint64_t* in) {
  const auto offset = static_cast<int32_t>(in[2]);
  int64_t left = std::abs(int64_t{offset});
  for (uint64_t bit = in[1]; bit < 32; bit += offset > 0 ? 1 : -1) {
    if ((in[0] >> bit & 1) != 0 && --left <= 0) return bit;
    if (offset == 0) break;
  }
  return UINT32_MAX;
}

/// `variant` is 1 if a count wraps at 32, and 0 if it stops there.
uint64_t count_in(const Instruction& how, uint64_t count) {
  return how.variant != 0 ? count & 31 : std::min<uint64_t>(count, 32);
}

uint64_t bit_mask(const Instruction& how, const uint64_t* in) {
  return low_bits(count_in(how, in[1])) << count_in(how, in[0]);
}
uint64_t funnel_left(const Instruction& how, const uint64_t* in) {
  return (in[1] << 32 | in[0]) << count_in(how, in[2]) >> 32;
}
uint64_t funnel_right(const Instruction& how, const uint64_t* in) {
  return (in[1] << 32 | in[0]) >> count_in(how, in[2]);
}

uint64_t extend_from(const Instruction& how, const uint64_t* in) {
  const std::array<uint64_t, 3> field = {in[0], 0, count_in(how, in[1])};
  return extract_field(how, field.data());
}

uint64_t by_truth_table(const Instruction& /*how*/, const uint64_t* in) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    const auto as_in_row = [&](int input) { return (row >> (2 - input) & 1) != 0 ? in[input] : ~in[input]; };
    if ((in[3] >> row & 1) != 0) result |= as_in_row(0) & as_in_row(1) & as_in_row(2);
  }
  return result;
}

/// `variant` is 0, or a mode that picks one of four fixed selectors.
uint64_t permute_bytes(const Instruction& how, const uint64_t* in) {
  constexpr std::array<std::array<uint16_t, 4>, 6> kModes = {{{0x3210, 0x4321, 0x5432, 0x6543},
                                                              {0x5670, 0x6701, 0x7012, 0x0123},
                                                              {0x0000, 0x1111, 0x2222, 0x3333},
                                                              {0x3210, 0x3211, 0x3222, 0x3333},
                                                              {0x0000, 0x1110, 0x2210, 0x3210},
                                                              {0x1010, 0x3232, 0x1010, 0x3232}}};
  const uint64_t selectors = how.variant == 0 ? in[2] : kModes[how.variant - 1][in[2] & 3];
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint64_t selector = selectors >> 4 * i;
    const uint64_t byte = (in[1] << 32 | in[0]) >> 8 * (selector & 7) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

/// `variant` is 0 for four bytes of each; or for two halves of the first, 1 or 2 for which bytes of the
/// other.
uint64_t dot_product(const Instruction& how, const uint64_t* in) {
  const int count = how.variant == 0 ? 4 : 2;
  const bool is_signed = ptx::is_signed(how.type);
  const Type first = count == 4 ? (is_signed ? Type::s8 : Type::u8) : is_signed ? Type::s16 : Type::u16;
  uint64_t total = in[2];
  for (int i = 0; i < count; ++i) {
    total +=
        extended(in[0] >> 32 / count * i, first) *
        extended(in[1] >> 8 * (how.variant == 2 ? i + 2 : i), ptx::is_signed(how.from) ? Type::s8 : Type::u8);
  }
  return total;
}

/// Of each of four bytes. With `variant`, they are added to the third input.
uint64_t byte_distances(const Instruction& how, const uint64_t* in) {
  const Type byte = ptx::is_signed(how.from) ? Type::s8 : Type::u8;
  uint64_t result = how.variant != 0 ? in[2] : 0;
  for (int bit = 0; bit < 32; bit += 8) {
    const auto distance = static_cast<uint64_t>(
        std::abs(static_cast<int64_t>(extended(in[0] >> bit, byte) - extended(in[1] >> bit, byte))));
    result += how.variant != 0 ? distance : distance << bit;
  }
  return result;
}

}  // namespace

bool lower_bit_field(Lowering& lowering, Type type) {
  const std::string_view opcode = lowering.opcode();
  Instruction instruction{.run = each_lane, .type = type};
  // The first `alike` of its inputs have its type, and the rest are counts.
  const auto emit = [&](Scalar function, size_t inputs, size_t alike, Type result, int variant = 0) {
    require(variant >= 0);
    std::vector<Operand> operands(inputs);
    for (size_t i = 0; i < inputs; ++i) operands[i] = lowering.source(i + 1, i < alike ? type : Type::u32);
    instruction.scalar = function;
    instruction.variant = variant;
    lowering.emit(instruction, {lowering.target(size_t{0}, result)}, operands, kScalarSteps);
    return true;
  };
  if (opcode == "popc") return emit(count_ones, 1, 1, Type::u32);
  if (opcode == "clz") return emit(leading_zeros, 1, 1, Type::u32);
  if (opcode == "cnot") return emit(logical_not, 1, 1, type);
  if (opcode == "bfind") return emit(find_bit, 1, 1, Type::u32, lowering.take("shiftamt"));
  if (opcode == "brev") return emit(reversed, 1, 1, type);
  if (opcode == "bfe") return emit(extract_field, 3, 1, type);
  if (opcode == "bfi") return emit(insert_field, 4, 2, type);
  if (opcode == "fns") return emit(find_nth, 3, 0, type);
  if (opcode == "lop3") return emit(by_truth_table, 4, 0, type);
  if (opcode == "prmt")
    return emit(permute_bytes, 3, 0, type,
                lowering.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}) + 1);
  if (opcode == "dp4a" || opcode == "dp2a") {
    instruction.from = lowering.take_type();
    return emit(dot_product, 3, 0, type, lowering.take_one_of({"lo", "hi"}) + 1);
  }
  if (opcode == "vabsdiff4") {
    instruction.from = lowering.take_type();
    return lowering.take_type() == instruction.from && emit(byte_distances, 3, 0, type, lowering.take("add"));
  }
  const int wraps = lowering.take_one_of({"clamp", "wrap"});
  if (opcode == "bmsk") return emit(bit_mask, 2, 0, type, wraps);
  if (opcode == "szext") return emit(extend_from, 2, 0, type, wraps);
  return opcode == "shf" &&
         emit(lowering.take_one_of({"l", "r"}) == 0 ? funnel_left : funnel_right, 3, 0, type, wraps);
}

}  // namespace spmdcheck::emulator
