// `cp.async`, and the `mbarrier` objects that threads may wait for it with.
#include <algorithm>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/ptx/lowering.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

void stamp(Launch& launch, const AsyncCopy& copy, Time time, unsigned thread) {
  const Region* region = launch.shared_near(copy.to);
  if (region == nullptr || !region->stores) return;
  std::fill_n(&region->stores[(copy.to - region->begin) >> region->shift], copy.bytes >> region->shift,
              Access(time, thread, AccessMode::plain, Scope::device, copy.place));
}

/// The bytes move at once, but any use of them is a race until their thread has waited. The inputs are the
/// target, the source, and how many bytes to read; the rest of the `variant` bytes are zeros.
void start_copy(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const unsigned bytes = instruction.variant;
  const auto size_of = [&](unsigned lane) {
    return std::min<uint64_t>(launch.read(instruction.operands[2], lane), bytes);
  };
  const Addresses targets = addresses_of(launch, instruction);
  Addresses sources;
  std::copy_n(launch.values<uint64_t>(instruction.operands[1]), kLanes, sources.begin());
  Lanes whole = 0;
  for_each_lane(lanes, [&](unsigned lane) { whole |= Lanes{size_of(lane) == bytes} << lane; });
  Located from;
  Located to;
  locate<Use::load>(launch, instruction, sources, whole, bytes, from);
  locate<Use::store>(launch, instruction, targets, lanes, bytes, to);
  Warp& warp = *launch.warp;
  if (!warp.copies) warp.copies = std::make_unique<decltype(warp.copies)::element_type>();
  for_each_lane(lanes, [&](unsigned lane) {
    std::array<std::byte, 16> value{};
    if (size_of(lane) == bytes) std::memcpy(value.data(), from.data[lane], bytes);
    for (size_t i = 0; i < size_of(lane) % bytes; ++i, ++sources[lane]) {
      locate<Use::load>(launch, instruction, sources, Lanes{1} << lane, 1, from);
      value[i] = *from.data[lane];
    }
    store_lane(launch, instruction, targets, to, lane, value.data(), bytes);
    // Threads may copy the same bytes to one place, so it is marked once all of these lanes have.
    (*warp.copies)[lane].push_back({targets[lane], bytes, warp.commits[lane], launch.place_of(instruction)});
  });
  for_each_lane(lanes, [&](unsigned lane) {
    stamp(launch, (*warp.copies)[lane].back(), Access::kInFlight, launch.thread_of(lane));
  });
  launch.rank.fuel -= std::popcount(lanes);
}

void commit(Launch& launch, const Instruction& /*instruction*/, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) { ++launch.warp->commits[lane]; });
}

void wait(Launch& launch, const Instruction& instruction, Lanes lanes) {
  if (launch.warp->copies)
    for_each_lane(lanes, [&](unsigned lane) { complete_copies(launch, lane, instruction.offset); });
}

/// The 8 bytes of an mbarrier, which is also what an arrival returns.
struct Mbarrier {
  uint32_t pending;
  uint32_t expected : 31;
  uint32_t phase : 1;
};

enum class Step : uint8_t { init, inval, arrive, arrive_drop, test_wait, test_parity, follow_copies };

/// Calls `f` with each copy of the block that this mbarrier follows, and drops those for which it is true.
template <class F>
void for_each_followed(Launch& launch, uint64_t barrier, const F& f) {
  for (Warp& warp : launch.block->warps) {
    for (unsigned lane = 0; warp.copies && lane < kLanes; ++lane) {
      std::vector<AsyncCopy>& copies = (*warp.copies)[lane];
      for (size_t i = copies.size(); i-- > 0;) {
        if (copies[i].barrier == barrier && f(copies[i], warp.first_thread + lane))
          copies.erase(copies.begin() + static_cast<ptrdiff_t>(i));
      }
    }
  }
}

void follow_copies(Launch& launch, unsigned lane, uint64_t barrier) {
  if (!launch.warp->copies) return;
  for (AsyncCopy& copy : (*launch.warp->copies)[lane]) {
    if (copy.barrier == 0) copy.barrier = barrier, copy.followed = launch.rank.clock;
  }
}

void complete_due_copies(Launch& launch, uint64_t barrier) {
  for_each_followed(launch, barrier, [&](const AsyncCopy& copy, unsigned thread) {
    if (copy.is_due) stamp(launch, copy, copy.followed, thread);
    return copy.is_due;
  });
}

/// The inputs are the address, and a count, a state or a parity.
void use_mbarrier(Launch& launch, const Instruction& instruction, Lanes lanes) {
  const auto step = static_cast<Step>(instruction.variant);
  const Addresses addresses = addresses_of(launch, instruction);
  Located located;
  step == Step::init ? locate<Use::store>(launch, instruction, addresses, lanes, sizeof(Mbarrier), located)
                     : locate<Use::update>(launch, instruction, addresses, lanes, sizeof(Mbarrier), located);
  uint64_t passed = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    auto& barrier = *reinterpret_cast<Mbarrier*>(located.data[lane]);
    const uint64_t input = launch.read(instruction.operands.back(), lane);
    const auto count = static_cast<uint32_t>(input);
    auto result = std::bit_cast<uint64_t>(barrier);
    if (step == Step::init) {
      const Mbarrier fresh{count, count & INT32_MAX, 0};
      store_lane(launch, instruction, addresses, located, lane, &fresh, sizeof fresh);
    } else if (step == Step::test_wait || step == Step::test_parity) {
      result = barrier.phase != (step == Step::test_wait ? std::bit_cast<Mbarrier>(input).phase : input & 1);
      if (result != 0 && std::exchange(passed, addresses[lane]) != addresses[lane])
        complete_due_copies(launch, passed);
      result != 0 ? acquire(launch, launch.thread_of(lane), instruction, addresses[lane])
                  : static_cast<void>(launch.is_spinning = true);
    } else if (step != Step::inval) {
      if (step == Step::follow_copies) follow_copies(launch, lane, addresses[lane]);
      release(launch, launch.thread_of(lane), instruction, addresses[lane], true);
      if (step == Step::arrive_drop) barrier.expected -= count;
      barrier.pending -= count;
      if (barrier.pending == 0) {
        barrier = {barrier.expected, barrier.expected, barrier.phase == 0};
        for_each_followed(launch, addresses[lane],
                          [](AsyncCopy& copy, unsigned) { return !(copy.is_due = true); });
      }
    }
    if (instruction.outputs > 0) launch.write(instruction.operands[0], lane, result);
  });
}

void emit_mbarrier(Lowering& lowering, Step step, const std::vector<Operand>& outputs, uint64_t usual_count) {
  Instruction how{.run = use_mbarrier, .role = Role::update, .variant = static_cast<uint8_t>(step)};
  how.space = take_space(lowering);
  how.mode = step == Step::init ? AccessMode::plain : AccessMode::counting;
  how.scope = Scope::block;
  how.acquires = how.releases = lowering.function().has_fences = true;
  lowering.take_one_of({"acquire", "release"});
  lowering.take("cta");
  require(lowering.take("b64"));
  const size_t at = outputs.size();
  const Operand address = lowering.address(at, how);
  const Operand input = lowering.argument_count() > at + 1
                            ? lowering.source(at + 1, step == Step::test_wait ? Type::u64 : Type::u32)
                            : lowering.constant(usual_count, Type::u32);
  lowering.emit(how, outputs, {address, input});
}

void lower_mbarrier(Lowering& lowering) {
  const int named = lowering.take_one_of({"init", "inval", "arrive", "arrive_drop", "test_wait"});
  if (named < 0) {
    require(lowering.take("pending_count") && lowering.take("b64"));
    return emit_copy(lowering, lowering.target(size_t{0}, Type::u32), lowering.source(1, Type::u64),
                     Type::u32);
  }
  const Step step = lowering.take("parity") ? Step::test_parity : static_cast<Step>(named);
  lowering.take("noComplete");
  lowering.let_others_in();
  emit_mbarrier(lowering, step,
                step <= Step::inval ? std::vector<Operand>{}
                                    : std::vector{lowering.target(
                                          size_t{0}, step >= Step::test_wait ? Type::pred : Type::u64)},
                1);
}

void lower_copy(Lowering& lowering) {
  const bool has_hint = lowering.has("L2::cache_hint");
  Instruction how{
      .run = start_copy, .role = Role::store, .variant = static_cast<uint8_t>(lowering.number(2))};
  how.space = take_space(lowering);
  require(lowering.take_one_of({"ca", "cg"}) >= 0 && how.space == Space::shared && lowering.take("global") &&
          (how.variant == 4 || how.variant == 8 || how.variant == 16));
  const Operand source = lowering.temporary(Type::u64);
  emit_sum(lowering, source, lowering.source(ptx::Term{lowering.term(1).name}, Type::u64),
           lowering.term(1).number);
  Operand size = lowering.constant(how.variant, Type::u32);
  if (lowering.argument_count() > (has_hint ? 4 : 3)) {
    const Symbol* named = lowering.symbol(lowering.term(3));
    if (named != nullptr && named->reg.bytes == 0) {
      const Operand all = std::exchange(size, lowering.temporary(Type::u32));
      emit_choice(lowering, size, lowering.constant(0, Type::u32), all, lowering.source(3, Type::pred));
    } else {
      size = lowering.source(3, Type::u32);
    }
  }
  const Operand target = lowering.address(0, how);
  lowering.emit(how, {}, {target, source, size});
}

}  // namespace

void complete_copies(Launch& launch, unsigned lane, int64_t left) {
  std::erase_if((*launch.warp->copies)[lane], [&](const AsyncCopy& copy) {
    if (copy.group + left >= launch.warp->commits[lane]) return false;
    return stamp(launch, copy, launch.rank.clock, launch.thread_of(lane)), true;
  });
}

bool lower_asynchronous(Lowering& lowering) {
  if (lowering.opcode() == "mbarrier") return lower_mbarrier(lowering), true;
  if (lowering.opcode() != "cp" || !lowering.take("async")) return false;
  if (lowering.take("commit_group")) {
    lowering.emit({commit}, {}, {});
  } else if (lowering.take("wait_group")) {
    lowering.emit({.run = wait, .offset = static_cast<uint16_t>(lowering.number(0))}, {}, {}, kScalarSteps);
  } else if (lowering.take("wait_all")) {
    lowering.emit({.run = wait, .offset = -1}, {}, {}, kScalarSteps);
  } else if (lowering.take("mbarrier") && lowering.take("arrive")) {
    emit_mbarrier(lowering, Step::follow_copies, {}, lowering.take("noinc") ? 1 : 0);
  } else {
    lower_copy(lowering);
  }
  return true;
}

}  // namespace spmdcheck::emulator
