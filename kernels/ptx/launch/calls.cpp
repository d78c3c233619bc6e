// Frames, and passing values between them.
#include <algorithm>
#include <cstring>

#include "spmdcheck/kernels/ptx/instructions/instructions.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

constexpr uint32_t kDeepestCalls = 1024;
constexpr size_t kMostFrames = 1 << 17;
constexpr size_t kMostLocals = 1 << 19;
constexpr uint32_t kStackAlignment = 64;

Frame& add_frame(CallTree& tree, Frame frame) {
  const Function& function = *frame.function;
  frame.locals = tree.locals.size();
  for (const Extent& local : function.locals)
    tree.locals.push_back({frame.stack + local.begin, frame.stack + local.end});
  for (size_t bank = 0; bank < kWarpBanks; ++bank)
    tree.bank_bytes[bank] = std::max(tree.bank_bytes[bank], frame.banks[bank] + function.bank_bytes[bank]);
  tree.stack_bytes = std::max(tree.stack_bytes, frame.stack + function.stack_bytes);
  tree.temporary_bytes = std::max(tree.temporary_bytes, function.temporary_bytes);
  return tree.frames.emplace_back(std::move(frame));
}

bool fits(std::span<const Parameter> a, std::span<const Parameter> b) {
  return std::ranges::equal(a, b, [](const Parameter& x, const Parameter& y) {
    return x.is_register == y.is_register &&
           (x.is_register ? x.reg.bytes == y.reg.bytes : x.bytes == y.bytes);
  });
}

Frame& frame_for(Launch& launch, const Group& group, const Function& callee) {
  Frame& caller = *group.frame;
  caller.callees.resize(caller.function->blocks.size());
  Frame** link = &caller.callees[group.block];
  while (*link != nullptr && (*link)->function != &callee) link = &(*link)->next;
  if (*link != nullptr) return **link;

  const BasicBlock& code = group.code();
  const std::string where = place_text(launch, launch.place_of(code.last));
  Frame frame{&callee, &caller, group.block, caller.depth + 1};
  for (size_t bank = 0; bank < kWarpBanks; ++bank)
    frame.banks[bank] = caller.banks[bank] + caller.function->bank_bytes[bank];
  frame.stack = (caller.stack + caller.function->stack_bytes + kStackAlignment - 1) & -kStackAlignment;
  frame.place = launch.place_of(code.last);
  frame.user_lines = caller.user_lines + code.last.depth;
  if (frame.depth > kDeepestCalls || frame.stack + callee.stack_bytes > kLocalBias / 4)
    fail(FaultKind::crash,
         lane_text(launch, std::countr_zero(group.lanes)) + " overflows its stack, at " + where);
  if (launch.tree.frames.size() > kMostFrames || launch.tree.locals.size() > kMostLocals)
    fail(FaultKind::too_slow, "it recurses too widely to be followed, at " + where);
  if (callee.is_kernel || !fits(code.arguments, callee.parameters) || !fits(code.results, callee.results))
    fail(FaultKind::bad_call, "the call at " + where + " does not fit the parameters of " + callee.name);
  return *(*link = &add_frame(launch.tree, std::move(frame)));
}

void make_room(Launch& launch, Warp& warp) {
  const CallTree& tree = launch.tree;
  for (size_t bank = 0; bank < kWarpBanks; ++bank) warp.banks[bank].resize(tree.bank_bytes[bank] / 8 + 1);
  launch.temporaries.resize(std::max<size_t>(launch.temporaries.size(), tree.temporary_bytes / 8));
  if (tree.stack_bytes > warp.stack_bytes) {
    std::vector<std::byte> stacks(size_t{tree.stack_bytes} * kLanes);
    for (size_t lane = 0; lane < kLanes; ++lane)
      std::copy_n(warp.stacks.data() + lane * warp.stack_bytes, warp.stack_bytes,
                  &stacks[lane * tree.stack_bytes]);
    warp.stacks = std::move(stacks);
    warp.stack_bytes = tree.stack_bytes;
  }
  warp.frames = tree.frames.size();
}

/// One side of a call: its parameters, and for the caller, the operands of those that are registers.
struct Side {
  Frame& frame;
  std::span<const Parameter> parameters;
  const Operand* operands = nullptr;

  Operand next_register(size_t i) { return operands != nullptr ? *operands++ : parameters[i].reg; }
};

void pass(Launch& launch, Side from, Side to, Lanes lanes) {
  Warp& warp = *launch.warp;
  for (size_t i = 0; i < from.parameters.size(); ++i) {
    if (from.parameters[i].is_register) {
      launch.enter(warp, from.frame);
      const std::byte* source = launch.values<std::byte>(from.next_register(i));
      launch.enter(warp, to.frame);
      copy_lanes(launch, to.next_register(i), source, lanes);
      continue;
    }
    launch.rank.fuel -= 8;
    for_each_lane(lanes, [&](unsigned lane) {
      std::byte* stack = launch.stack_of(lane);
      std::memcpy(stack + to.frame.stack + to.parameters[i].offset,
                  stack + from.frame.stack + from.parameters[i].offset, from.parameters[i].bytes);
    });
  }
  launch.enter(warp, to.frame);
}

}  // namespace

Frame& root_frame(CallTree& tree, const Function& kernel) {
  if (tree.frames.size() > kMostFrames / 8 || tree.locals.size() > kMostLocals / 2) tree = {};
  return tree.frames.empty() ? add_frame(tree, {&kernel}) : tree.frames.front();
}

void open_frame(Launch& launch, Warp& warp, Frame& frame, Lanes lanes) {
  if (warp.frames != launch.tree.frames.size()) make_room(launch, warp);
  launch.enter(warp, frame);
  const Function& function = *frame.function;
  const uint8_t garbage = launch.rank.memory.garbage();
  for (const Operand& operand : function.unset) {
    std::array<uint64_t, kLanes> words;
    words.fill(operand.bytes == 0 && garbage != 0 ? UINT64_MAX : 0x0101010101010101 * garbage);
    copy_lanes(launch, operand, words.data(), lanes);
  }
  if (function.stack_bytes == 0) return;
  launch.rank.fuel -= 8 + function.stack_bytes / 16;
  for_each_lane(lanes, [&](unsigned lane) {
    std::memset(launch.stack_of(lane) + frame.stack, garbage, function.stack_bytes);
  });
}

Lanes call_function(Launch& launch, Group& group) {
  const BasicBlock& code = group.code();
  const Function* callee = code.callee;
  Lanes others = 0;
  if (callee == nullptr) {
    const auto address = [&](unsigned lane) { return launch.read(code.last.operands.back(), lane); };
    const unsigned first = std::countr_zero(group.lanes);
    for_each_lane(group.lanes,
                  [&](unsigned lane) { others |= Lanes{address(lane) != address(first)} << lane; });
    const uint64_t offset = address(first) - kFunctionWindow;
    if (offset % 16 != 0 || offset / 16 >= launch.rank.program->functions.size()) {
      fail(FaultKind::bad_access, lane_text(launch, first) +
                                      " calls what is no function of the device's, at " +
                                      place_text(launch, launch.place_of(code.last)));
    }
    callee = &launch.rank.program->functions[offset / 16];
  }
  group.lanes &= ~others;
  Frame& frame = frame_for(launch, group, *callee);
  open_frame(launch, *launch.warp, frame, group.lanes);
  pass(launch, {*group.frame, code.arguments, code.last.inputs().data()}, {frame, callee->parameters},
       group.lanes);
  group = {&frame, 0, group.lanes};
  return others;
}

void return_from_function(Launch& launch, Group& group) {
  Frame& frame = *group.frame;
  const BasicBlock& call = frame.caller->function->blocks[frame.call];
  pass(launch, {frame, frame.function->results}, {*frame.caller, call.results, call.last.operands.data()},
       group.lanes);
  group = {frame.caller, call.targets[0], group.lanes};
}

}  // namespace spmdcheck::emulator
