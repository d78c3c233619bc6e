// Shuffles, votes, matches, reductions and barriers. The last input of a warp operation is its mask, and its
// handler gets the lanes that have met.
#include <algorithm>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

enum class Shuffle : uint8_t { up, down, butterfly, index };

template <Shuffle kShuffle>
void shuffle(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const std::span<const Operand> inputs = instruction.inputs();
  const auto* values = launch.values<uint32_t>(inputs[0]);
  const auto* others = launch.values<int32_t>(inputs[1]);
  const auto* limits = launch.values<int32_t>(inputs[2]);
  std::array<int32_t, kLanes> sources;
  Lanes in_range = 0;
  Lanes undefined = 0;
  for (int32_t lane = 0; lane < static_cast<int32_t>(kLanes); ++lane) {
    const int32_t other = others[lane] & 31;
    const int32_t segment = limits[lane] >> 8 & 31;
    const int32_t limit = (lane & segment) | (limits[lane] & 31 & ~segment);
    const int32_t source = kShuffle == Shuffle::up          ? lane - other
                           : kShuffle == Shuffle::down      ? lane + other
                           : kShuffle == Shuffle::butterfly ? lane ^ other
                                                            : (lane & segment) | (other & ~segment);
    const bool is_in_range = kShuffle == Shuffle::up ? source >= limit : source <= limit;
    sources[lane] = is_in_range ? source : lane;
    in_range |= kLaneBits[lane] & -Lanes{is_in_range};
    undefined |= kLaneBits[lane] & ((lanes >> sources[lane] & 1) - 1);
  }
  tabulate<uint32_t>(launch, instruction, lanes, [&](unsigned lane) { return values[sources[lane]]; });
  if (instruction.outputs > 1) launch.write_predicate(instruction.operands[1], in_range, lanes);
  undefined &= lanes;
  if (undefined == 0) return;
  for_each_lane(undefined, [&](unsigned lane) {
    launch.write(instruction.operands[0], lane, uint64_t{0x01010101} * launch.rank.memory.garbage());
  });
  if (std::exchange(launch.has_shuffled_from_nobody, true)) return;
  hint("the shuffle at " + place_text(launch, launch.place_of(instruction)) +
           " reads from a lane that is not taking part",
       /*is_routine=*/true);
}

void tell_all(Launch& launch, Operand output, Lanes lanes, uint32_t value) {
  if (output.bytes == 0) return launch.write_predicate(output, value != 0 ? kAllLanes : 0, lanes);
  std::array<uint32_t, kLanes> values;
  values.fill(value);
  put_lanes(launch.values<uint32_t>(output), values, lanes);
}

void vote(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const Lanes ballot = *launch.values<Lanes>(instruction.operands[1]) & lanes;
  const std::array<uint32_t, 4> results = {ballot == lanes, ballot != 0, ballot == lanes || ballot == 0,
                                           ballot};
  tell_all(launch, instruction.operands[0], lanes, results[instruction.variant]);
}

/// `variant` is 1 if all lanes must match.
void match(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const Operand input = instruction.inputs()[0];
  std::array<Lanes, kLanes> peers{};
  for_each_lane(lanes, [&](unsigned lane) {
    for_each_lane(lanes, [&](unsigned other) {
      peers[lane] |= Lanes{launch.read(input, lane) == launch.read(input, other)} << other;
    });
  });
  if (instruction.variant == 0) return put_lanes(launch.values<Lanes>(instruction.operands[0]), peers, lanes);
  for (size_t i = 0; i < instruction.outputs; ++i)
    tell_all(launch, instruction.operands[i], lanes, peers[std::countr_zero(lanes)] == lanes ? lanes : 0);
}

void fold(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const auto value = [&](unsigned lane) {
    return static_cast<int64_t>(extended(launch.read(instruction.operands[1], lane), instruction.type));
  };
  int64_t total = value(std::countr_zero(lanes));
  for_each_lane(lanes & (lanes - 1),
                [&](unsigned lane) {
                  const int64_t x = value(lane);
                  total = std::array{total + x, std::min(total, x), std::max(total, x),
                                     total & x, total | x,          total ^ x}[instruction.variant];
                });
  tell_all(launch, instruction.operands[0], lanes, total);
}

/// A word, and perhaps a predicate after it.
std::vector<Operand> results_of(Lowering& lowering, Type type) {
  const std::vector<ptx::Term>& terms = lowering.argument(0).terms;
  std::vector outputs = {lowering.target(size_t{0}, type)};
  if (terms.size() > 1) outputs.push_back(lowering.target(terms[1], Type::pred));
  return outputs;
}

void lower_barrier(Lowering& lowering) {
  lowering.take("cta");
  if (lowering.take("warp")) {
    require(lowering.take("sync"));
    lowering.end_block(Exit::warp_operation, {}, {}, {lowering.source(size_t{0}, Type::u32)});
    return;
  }
  Instruction how{.is_aligned = lowering.take("aligned") || lowering.opcode() == "bar"};
  const bool reduces = lowering.take("red");
  const int kind = lowering.take_one_of({"sync", "arrive", "popc", "and", "or"});
  require(kind >= 0 && reduces == (kind >= 2));
  how.variant = kind;
  const size_t first = reduces ? 1 : 0;
  const bool has_count = lowering.argument_count() > 2 * first + 1;
  require(has_count || static_cast<BarrierKind>(kind) != BarrierKind::arrive);
  std::vector inputs = {lowering.source(first, Type::u32),
                        has_count ? lowering.source(first + 1, Type::u32) : lowering.constant(0, Type::u32)};
  if (reduces) inputs.push_back(lowering.source(lowering.argument_count() - 1, Type::pred));
  lowering
      .end_block(
          Exit::barrier, how,
          reduces ? std::vector{lowering.target(size_t{0}, lowering.take_type())} : std::vector<Operand>{},
          inputs)
      .steps += 2;
}

}  // namespace

bool lower_warp_operation(Lowering& lowering) {
  const std::string_view opcode = lowering.opcode();
  if (opcode == "bar" || opcode == "barrier") return lower_barrier(lowering), true;
  if (opcode == "activemask") {
    lowering.end_block(Exit::active_mask, {}, {lowering.target(size_t{0}, lowering.take_type())});
    return true;
  }
  if (opcode != "shfl" && opcode != "vote" && opcode != "match" && opcode != "redux") return false;
  const Type type = lowering.take_type();
  require(lowering.take("sync") && (opcode == "match" || ptx::bits_of(type) <= 32));
  const auto emit = [&](Handler run, int variant, Type result, Type input, size_t inputs, int steps) {
    require(variant >= 0);
    std::vector operands = {lowering.source(1, input)};
    for (size_t i = 2; i <= inputs; ++i) operands.push_back(lowering.source(i, Type::u32));
    const Instruction how{.run = run, .type = type, .variant = static_cast<uint8_t>(variant)};
    lowering.end_block(Exit::warp_operation, how, results_of(lowering, result), operands).steps += steps;
    return true;
  };
  if (opcode == "shfl") {
    constexpr std::array kShuffles = {shuffle<Shuffle::up>, shuffle<Shuffle::down>,
                                      shuffle<Shuffle::butterfly>, shuffle<Shuffle::index>};
    const int kind = lowering.take_one_of({"up", "down", "bfly", "idx"});
    return emit(kShuffles[std::max(kind, 0)], kind, Type::u32, Type::u32, 4, 4);
  }
  if (opcode == "vote")
    return emit(vote, lowering.take_one_of({"all", "any", "uni", "ballot"}), type, Type::pred, 2, 2);
  if (opcode == "match") return emit(match, lowering.take_one_of({"any", "all"}), Type::u32, type, 2, 60);
  require(ptx::is_integer(type));
  return emit(fold, lowering.take_one_of({"add", "min", "max", "and", "or", "xor"}), type, type, 2,
              kScalarSteps);
}

}  // namespace spmdcheck::emulator
