// Tensor cores: `mma`, `wmma`, `ldmatrix` and `movmatrix`. PTX specifies which lane holds which element only
// for `mma`. `wmma` is given the same layout here.
#include <algorithm>
#include <charconv>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/ptx/instructions/formats.h"
#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

/// A matrix in the registers of a warp. It is cut into tiles of 8 rows, which go down and then across. Four
/// lanes share a row of a tile, each with `run` neighbours. B is held as its transpose.
struct Fragment {
  Type type;
  int rows;
  int columns;
  int run;

  int bits() const { return ptx::bits_of(type); }
  int per_register() const { return std::max(32 / bits(), 1); }
  /// For each lane.
  int elements() const { return rows * columns / static_cast<int>(kLanes); }
  size_t registers() const { return elements() / per_register(); }
  bool is_valid() const { return rows % 8 == 0 && columns % (4 * run) == 0 && registers() > 0; }

  /// Registers past those needed repeat the first.
  std::pair<int, int> position(unsigned lane, int element) const {
    const int tile = element % elements() / run;
    const auto own = static_cast<int>(lane);
    return {own / 4 + 8 * (tile % (rows / 8)), own % 4 * run + element % run + 4 * run * (tile / (rows / 8))};
  }

  uint64_t bits_at(const Launch& launch, const Operand* operands, unsigned lane, int element) const {
    return launch.read(operands[element / per_register()], lane) >> element % per_register() * bits();
  }

  /// `f(lane, element)` gives the bits of each.
  template <class F>
  void fill(Launch& launch, std::span<const Operand> operands, const F& f) const {
    const uint64_t mask = UINT64_MAX >> (64 - bits());
    for (int i = 0; i < std::ssize(operands); ++i) {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        uint64_t word = 0;
        for (int part = 0; part < per_register(); ++part)
          word |= (f(lane, i * per_register() + part) & mask) << part * bits();
        launch.write(operands[i], lane, word);
      }
    }
  }

  std::vector<double> values(const Launch& launch, const Operand* operands) const {
    std::vector<double> matrix(static_cast<size_t>(rows) * columns);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      for (int element = 0; element < elements(); ++element) {
        const auto [row, column] = position(lane, element);
        const uint64_t word = bits_at(launch, operands, lane, element);
        matrix[row * columns + column] =
            ptx::is_float(type) ? decode(word, type)
                                : static_cast<double>(static_cast<int64_t>(extended(word, type)));
      }
    }
    return matrix;
  }
};

/// What does not fit an instruction's other fields is in its `offset`.
struct Shape {
  uint8_t m;
  uint8_t n;
  uint8_t k;
  Type b_type;
  Type c_type;
  uint8_t a_registers;
  uint8_t b_registers;
  /// Of a load or a store: whether the rows of the fragment are the columns of memory.
  bool is_transposed;

  /// 0 for A, 1 for B, and 2 for C or D.
  Fragment fragment(int matrix, Type type) const {
    if (matrix == 2) return {type, m, n, 2};
    return {type, matrix == 0 ? m : n, k, std::max(32 / ptx::bits_of(type), 1)};
  }
};

void require_whole_warp(Launch& launch, const Instruction& instruction, Lanes lanes) {
  if (lanes == kAllLanes) return;
  fail(FaultKind::bad_call, "only " + std::to_string(std::popcount(lanes)) + " lanes of a warp of " +
                                block_text(launch) + " come to the matrix instruction at " +
                                place_text(launch, launch.place_of(instruction)) + ", which needs all 32");
}

/// Products are exact, and their sum is rounded once.
void multiply(Launch& launch, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(launch, instruction, lanes);
  const auto shape = std::bit_cast<Shape>(instruction.offset);
  const Operand* inputs = instruction.inputs().data();
  const std::vector<double> a = shape.fragment(0, instruction.from).values(launch, inputs);
  const std::vector<double> b = shape.fragment(1, shape.b_type).values(launch, inputs + shape.a_registers);
  const std::vector<double> c =
      shape.fragment(2, shape.c_type).values(launch, inputs + shape.a_registers + shape.b_registers);
  const Fragment d = shape.fragment(2, instruction.type);
  d.fill(launch, std::span(instruction.operands).first(instruction.outputs),
         [&](unsigned lane, int element) -> uint64_t {
           const auto [row, column] = d.position(lane, element);
           double total = c[row * shape.n + column];
           for (int i = 0; i < shape.k; ++i) total += a[row * shape.k + i] * b[column * shape.k + i];
           if (ptx::is_float(d.type)) return encode(total, d.type);
           return static_cast<int64_t>(
               instruction.stays_finite ? std::clamp<double>(total, INT32_MIN, INT32_MAX) : total);
         });
  launch.rank.fuel -= shape.m * shape.n * shape.k / 4;
}

/// Of a register's lower or upper half; a tf32 fills it.
template <Type kType>
float element_in(uint32_t word, unsigned half) {
  if constexpr (kType == Type::tf32) return std::bit_cast<float>(word & 0xffffe000);
  const uint32_t bits = half == 0 ? word << 16 : word & 0xffff0000;
  if constexpr (kType == Type::bf16) return std::bit_cast<float>(bits);
  // Moved into a float's fields, it is too small by the difference of their biases.
  const uint32_t magnitude = (bits & INT32_MAX) >> 3;
  const auto scaled = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  return std::bit_cast<float>((bits & ~uint32_t{INT32_MAX}) |
                              (magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : scaled));
}

/// `multiply` for the largest shape of a type, with sums in float32. Nearly all products are these.
template <Type kType>
void multiply_16_by_8(Launch& launch, const Instruction& instruction, Lanes lanes) {
  constexpr unsigned kRun = kType == Type::tf32 ? 1 : 2;
  constexpr unsigned kDepth = 8 * kRun;
  require_whole_warp(launch, instruction, lanes);
  const Operand* inputs = instruction.inputs().data();
  // Each register holds 8 rows of 4 * kRun elements, in order.
  std::array<std::array<double, size_t{kLanes} * kRun>, 6> tiles;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const auto* words = launch.values<uint32_t>(inputs[i]);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      for (unsigned half = 0; half < kRun; ++half)
        tiles[i][lane * kRun + half] = element_in<kType>(words[lane], half);
    }
  }
  std::array<std::array<double, 8>, kDepth> b;
  for (unsigned k = 0; k < kDepth; ++k) {
    for (unsigned n = 0; n < 8; ++n) b[k][n] = tiles[4 + k / (4 * kRun)][n * 4 * kRun + k % (4 * kRun)];
  }
  std::array<std::array<uint32_t, kLanes>, 4> results;
  for (unsigned row = 0; row < 16; ++row) {
    const unsigned lower = row / 8;
    std::array<double, 8> totals;
    for (unsigned n = 0; n < 8; ++n)
      totals[n] = launch.values<float>(inputs[6 + 2 * lower + n % 2])[row % 8 * 4 + n / 2];
    for (unsigned k = 0; k < kDepth; ++k) {
      const double a = tiles[lower + k / (4 * kRun) * 2][row % 8 * 4 * kRun + k % (4 * kRun)];
#pragma GCC unroll 1
      for (unsigned n = 0; n < 8; ++n) totals[n] += a * b[k][n];
    }
    for (unsigned n = 0; n < 8; ++n) {
      const auto total = static_cast<float>(totals[n]);
      results[2 * lower + n % 2][row % 8 * 4 + n / 2] = total == total ? word_of(total) : INT32_MAX;
    }
  }
  for (size_t i = 0; i < results.size(); ++i)
    put_lanes(launch.values<uint32_t>(instruction.operands[i]), results[i], lanes);
  launch.rank.fuel -= int64_t{4} * kDepth;
}

Handler product_for(const Instruction& how, const Shape& shape) {
  if (shape.m != 16 || shape.n != 8 || how.type != Type::f32 || shape.c_type != Type::f32 ||
      how.from != shape.b_type || shape.a_registers != 4 || shape.b_registers != 2 ||
      shape.k * ptx::bits_of(how.from) != 256)
    return multiply;
  return how.from == Type::f16    ? multiply_16_by_8<Type::f16>
         : how.from == Type::bf16 ? multiply_16_by_8<Type::bf16>
         : how.from == Type::tf32 ? multiply_16_by_8<Type::tf32>
                                  : multiply;
}

/// `wmma.load` and `wmma.store`. The inputs are the address, the stride, and for a store the fragment.
template <Use kUse>
void move_fragment(Launch& launch, const Instruction& instruction, Lanes lanes) {
  constexpr uint64_t kAlignment = 16;
  require_whole_warp(launch, instruction, lanes);
  const auto shape = std::bit_cast<Shape>(instruction.offset);
  const Fragment fragment = shape.fragment(instruction.variant, instruction.type);
  const unsigned bytes = fragment.bits() / 8;
  const Operand* inputs = instruction.inputs().data();
  const uint64_t window = instruction.space == Space::shared ? kSharedWindow : 0;
  const auto start = [&](unsigned lane) { return launch.read(inputs[0], lane) + window; };
  const uint64_t stride = launch.read(inputs[1], 0) * bytes;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const bool is_alike = start(lane) == start(0) && launch.read(inputs[1], lane) * bytes == stride;
    if (is_alike && (start(lane) | stride) % kAlignment == 0) continue;
    fail(is_alike ? FaultKind::bad_access : FaultKind::bad_call,
         lane_text(launch, lane) + " gives the matrix instruction at " +
             place_text(launch, launch.place_of(instruction)) +
             (is_alike ? " an address or a stride that is not a multiple of 16 bytes"
                       : " another address or stride than its warp does"));
  }
  std::vector<std::array<uint64_t, kLanes>> values(fragment.elements());
  for (int element = 0; element < fragment.elements(); ++element) {
    Addresses addresses;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      auto [row, column] = fragment.position(lane, element);
      if (shape.is_transposed) std::swap(row, column);
      addresses[lane] = start(0) + row * stride + static_cast<uint64_t>(column) * bytes;
    }
    Located located;
    locate<kUse>(launch, instruction, addresses, lanes, bytes, located);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      uint64_t& word = values[element][lane];
      if (kUse == Use::load) {
        std::memcpy(&word, located.data[lane], bytes);
      } else {
        word = fragment.bits_at(launch, inputs + 2, lane, element);
        store_lane(launch, instruction, addresses, located, lane, &word, bytes);
      }
    }
    launch.rank.fuel -= 2 * int64_t{kScalarSteps};
  }
  fragment.fill(launch, std::span(instruction.operands).first(instruction.outputs),
                [&](unsigned lane, int element) { return values[element % fragment.elements()][lane]; });
}

/// Of an 8 by 8 matrix of 16-bit elements, what a lane holds of its transpose.
template <class F>
uint32_t transposed_word(unsigned lane, const F& element_at) {
  return element_at(lane % 4 * 2, lane / 4) | uint32_t{element_at(lane % 4 * 2 + 1, lane / 4)} << 16;
}

/// Each of the first lanes gives the address of a row. `variant` is 1 for `.trans`.
void load_matrices(Launch& launch, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(launch, instruction, lanes);
  Located rows;
  locate<Use::load>(launch, instruction, addresses_of(launch, instruction),
                    kAllLanes >> (kLanes - 8 * instruction.outputs), 16, rows);
  for (unsigned matrix = 0; matrix < instruction.outputs; ++matrix) {
    const auto at = [&](unsigned row, unsigned column) {
      return reinterpret_cast<const uint16_t*>(rows.data[8 * matrix + row])[column];
    };
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const uint32_t word = at(lane / 4, lane % 4 * 2) | uint32_t{at(lane / 4, lane % 4 * 2 + 1)} << 16;
      launch.write(instruction.operands[matrix], lane,
                   instruction.variant == 0 ? word : transposed_word(lane, at));
    }
  }
}

void transpose(Launch& launch, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(launch, instruction, lanes);
  const auto* words = launch.values<uint32_t>(instruction.operands[1]);
  const auto at = [&](unsigned row, unsigned column) -> uint16_t {
    return words[4 * row + column / 2] >> 16 * (column % 2);
  };
  tabulate<uint32_t>(launch, instruction, lanes, [&](unsigned lane) { return transposed_word(lane, at); });
}

Shape take_shape(Lowering& lowering) {
  const std::string_view text = lowering.take_prefixed("m");
  const auto size = [&](char letter) {
    uint8_t value = 0;
    if (const size_t at = text.find(letter); at != std::string_view::npos)
      std::from_chars(text.data() + at + 1, text.data() + text.size(), value);
    return value;
  };
  return {size('m'), size('n'), size('k'), Type::none, Type::none, 0, 0, false};
}

Type register_type(const Fragment& fragment) { return fragment.bits() == 64 ? Type::b64 : Type::b32; }

void append(Lowering& lowering, size_t argument, const Fragment& fragment, std::vector<Operand>& inputs) {
  const std::vector<Operand> operands = lowering.sources(argument, register_type(fragment));
  require(fragment.is_valid() && operands.size() >= fragment.registers());
  inputs.insert(inputs.end(), operands.begin(), operands.end());
}

void end_with(Lowering& lowering, const Instruction& how, const std::vector<Operand>& outputs,
              std::vector<Operand> inputs) {
  inputs.push_back(lowering.constant(kAllLanes, Type::u32));
  lowering.end_block(Exit::warp_operation, how, outputs, inputs).steps += kScalarSteps;
}

void lower_product(Lowering& lowering, bool is_wmma) {
  Shape shape = take_shape(lowering);
  const int first = lowering.take_one_of({"row", "col"});
  const int second = lowering.take_one_of({"row", "col"});
  Instruction how{.run = multiply, .stays_finite = lowering.take("satfinite")};
  lowering.take("rn");
  how.type = lowering.take_type();
  how.from = lowering.take_type();
  shape.b_type = lowering.take_type();
  shape.c_type = lowering.take_type();
  // With float16 inputs, `wmma` names only the types of D and C.
  if (is_wmma && shape.b_type == Type::none) shape.c_type = std::exchange(how.from, shape.b_type = Type::f16);
  require(std::min({how.type, how.from, shape.b_type, shape.c_type}) > Type::pred &&
          (is_wmma || (first == 0 && second == 1)));
  std::vector<Operand> inputs;
  append(lowering, 1, shape.fragment(0, how.from), inputs);
  shape.a_registers = inputs.size();
  append(lowering, 2, shape.fragment(1, shape.b_type), inputs);
  shape.b_registers = inputs.size() - shape.a_registers;
  append(lowering, 3, shape.fragment(2, shape.c_type), inputs);
  require(inputs.size() <= UINT8_MAX);
  how.offset = std::bit_cast<int64_t>(shape);
  const std::vector<Operand> outputs = lowering.targets(0, register_type(shape.fragment(2, how.type)));
  if (outputs.size() == 4) how.run = product_for(how, shape);
  end_with(lowering, how, outputs, inputs);
}

void lower_fragment_move(Lowering& lowering, bool loads) {
  Instruction how{.run = loads ? move_fragment<Use::load> : move_fragment<Use::store>,
                  .role = loads ? Role::load : Role::store};
  how.variant = std::clamp(lowering.take_one_of({"a", "b", "c", "d"}), 0, 2);
  how.space = take_space(lowering);
  how.type = lowering.take_type();
  require(ptx::bits_of(how.type) >= 8);
  Shape shape = take_shape(lowering);
  shape.is_transposed = (lowering.take_one_of({"row", "col"}) == 1) != (how.variant == 1);
  const Fragment fragment = shape.fragment(how.variant, how.type);
  require(fragment.is_valid());
  const Operand start = lowering.temporary(Type::u64);
  emit_copy(lowering, start, lowering.address(loads ? 1 : 0, how), Type::u64);
  emit_sum(lowering, start, start, std::exchange(how.offset, std::bit_cast<int64_t>(shape)));
  std::vector inputs = {
      start, lowering.argument_count() > 2
                 ? lowering.source(2, Type::u32)
                 : lowering.constant(shape.is_transposed ? fragment.rows : fragment.columns, Type::u32)};
  if (!loads) append(lowering, 1, fragment, inputs);
  end_with(lowering, how, loads ? lowering.targets(0, register_type(fragment)) : std::vector<Operand>{},
           inputs);
}

}  // namespace

bool lower_matrix(Lowering& lowering) {
  const std::string_view opcode = lowering.opcode();
  if (opcode != "mma" && opcode != "wmma" && opcode != "ldmatrix" && opcode != "movmatrix") return false;
  lowering.take("sync");
  lowering.take("aligned");
  if (opcode == "mma" || lowering.take("mma")) return lower_product(lowering, opcode == "wmma"), true;
  if (opcode == "wmma")
    return lower_fragment_move(lowering, lowering.take_one_of({"load", "store"}) == 0), true;
  require(lowering.take("m8n8") && lowering.take("b16"));
  Instruction how{.run = transpose, .variant = lowering.take("trans")};
  const std::vector<Operand> outputs = lowering.targets(0, Type::b32);
  require(outputs.size() == size_t{1} << std::max(lowering.take_one_of({"x1", "x2", "x4"}), 0));
  if (opcode == "movmatrix") return end_with(lowering, how, outputs, {lowering.source(1, Type::b32)}), true;
  how.run = load_matrices;
  how.space = take_space(lowering);
  const Operand address = lowering.address(1, how);
  return end_with(lowering, how, outputs, {address}), true;
}

}  // namespace spmdcheck::emulator
