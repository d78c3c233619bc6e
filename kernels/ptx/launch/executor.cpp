// Runs one warp. Its lanes are independent, as they have been since Volta; but those that are at the same
// place run together, and those that are furthest behind go first, so that they soon are.
#include <algorithm>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

bool is_at(const Group& a, const Group& b) { return a.frame == b.frame && a.block == b.block; }

bool is_behind(const Group& a, const Group& b) {
  Group first = a;
  Group second = b;
  while (first.frame != second.frame) {
    Group& deeper = first.frame->depth >= second.frame->depth ? first : second;
    deeper = {deeper.frame->caller, deeper.frame->call, 0};
  }
  return first.block != second.block ? first.block < second.block : a.frame->depth < b.frame->depth;
}

void make_ready(Warp& warp, const Group& group) {
  for (Group& other : warp.ready) {
    if (is_at(other, group)) return static_cast<void>(other.lanes |= group.lanes);
  }
  warp.ready.push_back(group);
}

bool is_resting(const Warp& warp, const Group& group) { return (group.lanes & ~warp.resting) == 0; }

[[gnu::noinline]] void run_observed(Launch& launch, const BasicBlock& code, Lanes lanes) {
  launch.warp->logged |= lanes;
  if (launch.sampler) launch.sampler->enter(lanes);
  for (const Instruction& instruction : code.instructions) {
    observe(launch, instruction, lanes);
    launch.sampler ? launch.sampler->run(instruction, lanes) : instruction.run(launch, instruction, lanes);
  }
  if (launch.sampler) launch.sampler->before_exit(code, lanes);
}

/// Splits off the lanes that go elsewhere than the first does.
void follow_table(Launch& launch, Group& group, const BasicBlock& code) {
  const auto target = [&](unsigned lane) {
    const uint64_t index = launch.read(code.last.operands[0], lane) + 1;
    if (index < code.targets.size()) return code.targets[index];
    fail(FaultKind::crash, lane_text(launch, lane) + " jumps out of its table, at " +
                               place_text(launch, launch.place_of(code.last)));
  };
  group.block = target(std::countr_zero(group.lanes));
  for_each_lane(group.lanes, [&](unsigned lane) {
    if (target(lane) == group.block) return;
    make_ready(*launch.warp, {group.frame, target(lane), Lanes{1} << lane});
    group.lanes &= ~(Lanes{1} << lane);
  });
}

/// Moves the group on past the exit of its basic block. False if it has left or must wait.
[[gnu::always_inline]] inline bool take_exit(Launch& launch, Warp& warp, Group& group,
                                             const BasicBlock& code) {
  switch (code.exit) {
    case Exit::jump:
      break;
    case Exit::branch: {
      const Lanes taken = (*launch.values<Lanes>(code.last.operands[0]) ^ code.last.flip) & group.lanes;
      launch.rank.ways_taken[code.ways[taken != 0 ? 1 : 0]] = 1;
      if (taken == group.lanes) return group.block = code.targets[1], true;
      if (taken == 0) break;
      launch.rank.ways_taken[code.ways[0]] = 1;
      make_ready(warp, {group.frame, code.targets[1], taken});
      group.lanes &= ~taken;
      break;
    }
    case Exit::table:
      return follow_table(launch, group, code), true;
    case Exit::call:
      for (Group rest = group; rest.lanes != 0;) {
        launch.enter(warp, *rest.frame);
        rest.lanes = call_function(launch, group = rest);
        if (rest.lanes != 0) make_ready(warp, group);
      }
      return true;
    case Exit::back:
      if (group.frame->caller != nullptr) return return_from_function(launch, group), true;
      [[fallthrough]];
    case Exit::quit:
      return leave_kernel(launch, group.lanes), false;
    case Exit::barrier:
      return arrive_at_barrier(launch, group), false;
    case Exit::warp_operation:
      if (!arrive_in_warp(launch, group)) return false;
      break;
    case Exit::active_mask:
      return warp.waiting.push_back(group), false;
  }
  group.block = code.targets[0];
  return true;
}

/// True if the warp is to give way.
bool run_group(Launch& launch, Warp& warp, Group group) {
  Rank& rank = launch.rank;
  launch.enter(warp, *group.frame);
  const bool is_observed = rank.loops || rank.setup.traces || launch.sampler;
  for (const BasicBlock* code = &group.code();;) {
    launch.running = group;
    if (rank.runs[code->id]++ == 0) rank.blocks_run.push_back(code->id);
    if (is_observed) [[unlikely]] {
      run_observed(launch, *code, group.lanes);
      if (launch.sampler && launch.sampler->has_lost_track()) return true;
    } else {
      for (const Instruction& instruction : code->instructions)
        instruction.run(launch, instruction, group.lanes | instruction.spare);
    }
    rank.fuel -= code->steps;
    if (code->is_end) warp.ended |= group.lanes;
    if (!take_exit(launch, warp, group, *code)) return false;
    code = &group.code();

    if (launch.is_spinning || rank.fuel < 0 || (code->may_wait && rank.rng.below(256) < launch.jostle)) {
      // Lanes that loop for long may be waiting for others of their warp.
      if (std::exchange(launch.is_spinning, false) || (rank.fuel < 0 && (rank.loops || rank.rng.percent(10))))
        warp.resting |= group.lanes;
      return make_ready(warp, group), true;
    }
    for (const Group& other : warp.ready) {
      if (is_at(other, group) || (!is_resting(warp, other) && is_behind(other, group)))
        return make_ready(warp, group), false;
    }
  }
}

}  // namespace

void start_warp(Launch& launch, Warp& warp, Lanes lanes) {
  Frame& root = launch.tree.frames.front();
  warp.live = lanes;
  warp.ended = warp.resting = 0;
  warp.ready = {{&root, 0, lanes}};
  warp.waiting.clear();
  open_frame(launch, warp, root, lanes);
}

void resume(Warp& warp, const Group& group) {
  make_ready(warp, {group.frame, group.code().targets[0], group.lanes});
}

bool run_warp(Launch& launch, Warp& warp) {
  for (;;) {
    auto next = warp.ready.end();
    for (auto each = warp.ready.begin(); each != warp.ready.end(); ++each) {
      if (!is_resting(warp, *each) && (next == warp.ready.end() || is_behind(*each, *next))) next = each;
    }
    if (next == warp.ready.end()) {
      if (!warp.waiting.empty() && answer_active_masks(launch, warp)) continue;
      warp.resting = 0;
      if (warp.ready.empty()) return false;
      continue;
    }
    const Group group = std::exchange(*next, warp.ready.back());
    warp.ready.pop_back();
    warp.resting &= ~group.lanes;
    if (run_group(launch, warp, group)) return true;
    // It has opened a barrier, and must not always be the first to pass it.
    if (warp.is_queued) return false;
  }
}

}  // namespace spmdcheck::emulator
