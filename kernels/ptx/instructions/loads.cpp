// Loads, stores, atomics and fences.
#include <algorithm>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/ptx/instructions/formats.h"
#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

/// Of one lane's vector.
constexpr size_t kMostBytes = 32;

enum class Atomic : uint8_t { add, inc, dec, bit_xor, bit_and, bit_or, min, max, exch, cas };

/// Notes whether the warp has just read the same before.
void note_poll(Launch& launch, const Instruction& instruction, uint64_t digest) {
  std::array<uint64_t, 4>& polls = launch.warp->polls;
  digest = derive_seed(digest, instruction.id);
  if (std::ranges::count(polls, digest) > 0) launch.is_spinning = true;
  polls = {digest, polls[0], polls[1], polls[2]};
}

uint64_t digest_of(uint64_t at, uint64_t value) { return (at ^ value * 0x9e3779b97f4a7c15) * (at | 1); }

template <class T>
void load(Launch& launch, const Instruction& instruction, Lanes lanes) {
  if (instruction.mode != AccessMode::plain) launch.rank.tick();
  const Addresses addresses = addresses_of(launch, instruction);
  const unsigned bytes = sizeof(T) * instruction.outputs;
  Located located;
  locate<Use::load>(launch, instruction, addresses, lanes, bytes, located);
  std::array<std::array<std::byte, kMostBytes>, kLanes> seen;
  if (instruction.mode != AccessMode::plain && !launch.sampler) {
    uint64_t digest = 0;
    launch.rank.fuel -= std::popcount(lanes);
    for_each_lane(lanes, [&](unsigned lane) {
      const unsigned thread = launch.thread_of(lane);
      acquire(launch, thread, instruction, addresses[lane]);
      std::memcpy(&seen[lane],
                  visible_value(launch, thread, instruction, addresses[lane], located.data[lane], bytes),
                  bytes);
      located.data[lane] = seen[lane].data();
      digest += digest_of(addresses[lane], *reinterpret_cast<const T*>(located.data[lane]));
    });
    note_poll(launch, instruction, digest);
  }
  for (size_t i = 0; i < instruction.outputs; ++i) {
    auto* words = launch.values<Word<T>>(instruction.operands[i]);
    for_each_lane(lanes, [&](unsigned lane) {
      words[lane] = word_of(reinterpret_cast<const T*>(located.data[lane])[i]);
    });
  }
}

/// What other threads may come to know of a strong write.
void publish(Launch& launch, const Instruction& instruction, uint64_t at, const Located& located,
             unsigned lane, const void* value, unsigned bytes, bool is_update) {
  if (launch.sampler || at - kLocalWindow < kFunctionWindow - kLocalWindow) return;
  release(launch, launch.thread_of(lane), instruction, at, is_update);
  if (!launch.kernel->has_strong_loads) return;
  launch.rank.fuel -= 4;
  note_replaced(launch, launch.thread_of(lane), instruction, at, located.data[lane],
                static_cast<const std::byte*>(value), bytes, (located.unwritten >> lane & 1) == 0);
}

template <class T>
void store(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const Addresses addresses = addresses_of(launch, instruction);
  const std::span<const Operand> inputs = instruction.inputs().subspan(1);
  const unsigned bytes = sizeof(T) * inputs.size();
  Located located;
  locate<Use::store>(launch, instruction, addresses, lanes, bytes, located);
  if (located.suspect == 0 && instruction.mode == AccessMode::plain) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto* words = launch.values<Word<T>>(inputs[i]);
      for_each_lane(lanes, [&](unsigned lane) {
        reinterpret_cast<T*>(located.data[lane])[i] = value_in<T>(words[lane]);
      });
    }
    return;
  }
  for_each_lane(lanes, [&](unsigned lane) {
    std::array<T, kMostBytes / sizeof(T)> value{};
    for (size_t i = 0; i < inputs.size(); ++i) value[i] = value_in<T>(launch.read(inputs[i], lane));
    if (instruction.mode != AccessMode::plain)
      publish(launch, instruction, addresses[lane], located, lane, &value, bytes, false);
    store_lane(launch, instruction, addresses, located, lane, &value, bytes);
  });
}

[[gnu::always_inline]] inline uint64_t updated(const Instruction& how, uint64_t at, uint64_t old,
                                               uint64_t value, uint64_t other) {
  const auto is_less = [&] {
    return ptx::is_signed(how.type) ? static_cast<int64_t>(extended(value, how.type)) <
                                          static_cast<int64_t>(extended(old, how.type))
                                    : value < old;
  };
  switch (static_cast<Atomic>(how.variant)) {
    case Atomic::add:
      if (how.type == Type::f32) {
        const float sum = value_in<float>(old) + value_in<float>(value);
        const auto is_plain = [](uint64_t word) { return (word & 0x7fffffff) - 1 >= 0x7fffff; };
        if (is_plain(old) && is_plain(value) && is_plain(word_of(sum)) && sum == sum) return word_of(sum);
      }
      // In global memory, float32 denormals are flushed.
      return ptx::is_float(how.type)
                 ? float_sum(old, value, how.type, how.type == Type::f32 && at >= kGlobalWindow)
                 : old + value;
    case Atomic::inc:
      return old >= value ? 0 : old + 1;
    case Atomic::dec:
      return old == 0 || old > value ? value : old - 1;
    case Atomic::bit_xor:
      return old ^ value;
    case Atomic::bit_and:
      return old & value;
    case Atomic::bit_or:
      return old | value;
    case Atomic::min:
      return is_less() ? value : old;
    case Atomic::max:
      return is_less() ? old : value;
    case Atomic::exch:
      return value;
    default:
      return old == value ? other : old;
  }
}

template <class T>
void update(Launch& launch, const Instruction& instruction, Lanes lanes) {
  launch.rank.tick();
  const Addresses addresses = addresses_of(launch, instruction);
  const std::span<const Operand> inputs = instruction.inputs();
  Located located;
  if (static_cast<Atomic>(instruction.variant) == Atomic::exch) {
    locate<Use::store>(launch, instruction, addresses, lanes, sizeof(T), located);
  } else {
    locate<Use::update>(launch, instruction, addresses, lanes, sizeof(T), located);
  }
  launch.rank.fuel -= std::popcount(lanes) / 2;
  for_each_lane(lanes, [&](unsigned lane) { __builtin_prefetch(located.data[lane]); });
  // The lanes take their turns from any of them on, and either way round.
  const uint64_t order = launch.rank.rng.next();
  const unsigned flip = order % kLanes;
  // Triton marks every atomic as a release and an acquire, but nothing waits for a sum of floats.
  const bool synchronises = (launch.kernel->has_fences || launch.kernel->has_strong_loads) &&
                            !(launch.rank.triton && ptx::is_float(instruction.type));
  const auto* values = launch.values<Word<T>>(inputs[1]);
  const auto* others = launch.values<Word<T>>(inputs.back());
  Word<T>* results = instruction.outputs > 0 ? launch.values<Word<T>>(instruction.operands[0]) : nullptr;
  uint64_t digest = 0;
  for (unsigned turn = 0; turn < kLanes; ++turn) {
    const unsigned lane = turn ^ flip;
    if ((lanes >> lane & 1) == 0) continue;
    T& memory = *reinterpret_cast<T*>(located.data[lane]);
    const T old = memory;
    const auto value =
        static_cast<T>(updated(instruction, addresses[lane], old, value_in<T>(values[lane]), others[lane]));
    if (synchronises) {
      if (results != nullptr) acquire(launch, launch.thread_of(lane), instruction, addresses[lane]);
      publish(launch, instruction, addresses[lane], located, lane, &value, sizeof(T), true);
    }
    memory = value;
    if (results != nullptr) results[lane] = old;
    digest += addresses[lane] * (old + 1);
  }
  if (results != nullptr) note_poll(launch, instruction, digest);
}

void run_fence(Launch& launch, const Instruction& instruction, Lanes lanes) {
  fence(launch, lanes, instruction.scope);
}
void give_way(Launch& launch, const Instruction& /*instruction*/, Lanes /*lanes*/) {
  launch.is_spinning = true;
}

/// False if it names none.
bool take_ordering(Lowering& lowering, Instruction& how) {
  const int ordering = lowering.take_one_of({"relaxed", "acquire", "release", "acq_rel", "sc"});
  how.acquires = ordering == 1 || ordering > 2;
  how.releases = ordering >= 2;
  how.scope = lowering.take_one_of({"cta", "gpu", "gl", "sys"}) == 0 ? Scope::block : Scope::device;
  lowering.function().has_fences |= how.releases;
  return ordering >= 0;
}

template <class T>
Handler access_of(bool loads) {
  return loads ? load<T> : store<std::make_unsigned_t<T>>;
}

Handler access_of(bool loads, Type type) {
  const bool is_signed = ptx::is_signed(type);
  if (ptx::bits_of(type) == 8) return is_signed ? access_of<int8_t>(loads) : access_of<uint8_t>(loads);
  if (ptx::bits_of(type) == 16) return is_signed ? access_of<int16_t>(loads) : access_of<uint16_t>(loads);
  return ptx::bits_of(type) == 32 ? access_of<uint32_t>(loads) : access_of<uint64_t>(loads);
}

void lower_access(Lowering& lowering, bool loads) {
  Instruction how{.role = loads ? Role::load : Role::store};
  how.space = take_space(lowering);
  how.is_noncoherent = lowering.take("nc") || lowering.opcode() == "ldu";
  const int cache = lowering.take_one_of({"cg", "cv", "wt", "ca", "cs", "lu", "wb", "weak"});
  // CUB passes values between blocks in accesses that skip the L1 cache.
  if (lowering.take("volatile") || (cache >= 0 && cache < 3 && lowering.is_in_cub()))
    how.mode = AccessMode::as_volatile;
  if (take_ordering(lowering, how)) how.mode = loads ? AccessMode::atomic : AccessMode::counting;
  const size_t count = size_t{1} << (lowering.take_one_of({"v2", "v4", "v8"}) + 1);
  how.type = lowering.take_type();
  require(ptx::bits_of(how.type) >= 8 && count * ptx::bits_of(how.type) <= 8 * kMostBytes &&
          lowering.argument(loads ? 0 : 1).terms.size() == count);
  how.run = access_of(loads, how.type);
  if (how.mode != AccessMode::plain) lowering.let_others_in();
  lowering.function().has_strong_loads |= loads && how.mode != AccessMode::plain;
  std::vector<Operand> inputs = loads ? std::vector<Operand>{} : lowering.sources(1, how.type);
  inputs.insert(inputs.begin(), lowering.address(loads ? 1 : 0, how));
  lowering.emit(how, loads ? lowering.targets(0, how.type) : std::vector<Operand>{}, inputs);
}

void lower_atomic(Lowering& lowering, bool has_result) {
  Instruction how{.role = Role::update};
  how.space = take_space(lowering);
  // NVIDIA's own samples read plain memory after an atomic with no fence, and GPUs allow it.
  if (!take_ordering(lowering, how)) how.acquires = true;
  const int operation =
      lowering.take_one_of({"add", "inc", "dec", "xor", "and", "or", "min", "max", "exch", "cas"});
  lowering.take("noftz");
  how.type = lowering.take_type();
  const int bits = ptx::bits_of(how.type);
  require(operation >= 0 && bits >= 16 && (operation == 0 || !ptx::is_float(how.type)));
  how.variant = operation;
  how.mode = static_cast<Atomic>(operation) <= Atomic::bit_xor ? AccessMode::counting : AccessMode::atomic;
  how.run = bits == 16 ? update<uint16_t> : bits == 32 ? update<uint32_t> : update<uint64_t>;
  lowering.let_others_in();
  const size_t at = has_result ? 1 : 0;
  std::vector inputs = {lowering.address(at, how), lowering.source(at + 1, how.type)};
  if (static_cast<Atomic>(operation) == Atomic::cas) inputs.push_back(lowering.source(at + 2, how.type));
  lowering.emit(how, has_result ? std::vector{lowering.target(size_t{0}, how.type)} : std::vector<Operand>{},
                inputs);
}

}  // namespace

Space take_space(Lowering& lowering) {
  while (!lowering.take_prefixed("L1::").empty() || !lowering.take_prefixed("L2::").empty()) {
  }
  const int space = lowering.take_one_of({"shared", "shared::cta", "global", "local", "const", "param"});
  return space == 0 || space == 1 ? Space::shared : Space::generic;
}

bool lower_memory(Lowering& lowering) {
  const std::string_view opcode = lowering.opcode();
  if (opcode == "ld" || opcode == "ldu" || opcode == "st") {
    lower_access(lowering, opcode != "st");
  } else if (opcode == "atom" || opcode == "red") {
    lower_atomic(lowering, opcode == "atom");
  } else if (opcode == "fence" || opcode == "membar") {
    Instruction how{run_fence};
    take_ordering(lowering, how);
    lowering.function().has_fences = true;
    lowering.let_others_in();
    lowering.emit(how, {}, {});
  } else if (opcode == "nanosleep") {
    lowering.take_type();
    lowering.emit({give_way}, {}, {});
  } else if (opcode == "prefetch" || opcode == "prefetchu" || opcode == "applypriority") {
    take_space(lowering);
    lowering.take_one_of({"L1", "L2"});
  } else if (opcode == "createpolicy") {
    take_space(lowering);
    lowering.take_one_of({"fractional", "range"});
    const Type type = lowering.take_type();
    emit_copy(lowering, lowering.target(size_t{0}, type), lowering.constant(0, type), type);
  } else {
    return false;
  }
  return true;
}

}  // namespace spmdcheck::emulator
