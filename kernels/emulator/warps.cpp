// Shuffles, votes and matches. Lanes run independently, as since Volta, and meet only in these.
#include <algorithm>
#include <bit>
#include <cstdio>

#include "rank.h"

namespace spmdcheck::emulator {
namespace {

/// What a shuffle gets from a lane that is not taking part.
constexpr uint64_t kUndefined = 0x0101010101010101 * detail::kPoison;

template <class F>
void for_each_lane(unsigned lanes, const F& f) {
  for (; lanes != 0; lanes &= lanes - 1) f(static_cast<unsigned>(std::countr_zero(lanes)));
}

unsigned source_lane(const Thread& thread) {
  const unsigned lane = thread.id % kLanes;
  const unsigned first = lane & -thread.width;
  const unsigned argument = thread.argument % kLanes;
  switch (thread.op) {
    case WarpOp::index:
      return first + argument % thread.width;
    case WarpOp::up:
      return lane >= first + argument ? lane - argument : lane;
    case WarpOp::down:
      return lane + argument < first + thread.width ? lane + argument : lane;
    default:
      return (lane ^ argument) < first + thread.width ? lane ^ argument : lane;
  }
}

uint64_t fold(WarpOp op, uint64_t a, uint64_t b) {
  switch (op) {
    case WarpOp::min:
      return std::min(static_cast<int64_t>(a), static_cast<int64_t>(b));
    case WarpOp::max:
      return std::max(static_cast<int64_t>(a), static_cast<int64_t>(b));
    case WarpOp::bit_and:
      return a & b;
    case WarpOp::bit_or:
      return a | b;
    case WarpOp::bit_xor:
      return a ^ b;
    default:
      return a + b;
  }
}

void compute(Thread* lanes, unsigned group) {
  const Thread& first = lanes[std::countr_zero(group)];
  const WarpOp op = first.op;
  uint64_t common = op == WarpOp::vote ? 0 : first.value;
  if (op == WarpOp::vote) for_each_lane(group, [&](unsigned lane) { common |= lanes[lane].value << lane; });
  if (op >= WarpOp::add)
    for_each_lane(group & (group - 1), [&](unsigned lane) { common = fold(op, common, lanes[lane].value); });
  for_each_lane(group, [&](unsigned lane) {
    Thread& thread = lanes[lane];
    thread.result = common;
    if (op == WarpOp::match) {
      thread.result = 0;
      for_each_lane(group, [&](unsigned peer) {
        thread.result |= uint64_t{lanes[peer].value == thread.value} << peer;
      });
    } else if (op >= WarpOp::index && op <= WarpOp::butterfly) {
      const unsigned source = source_lane(thread);
      const bool defined = (group >> source & 1) != 0;
      thread.result = defined ? lanes[source].value : kUndefined;
      if (!defined && !std::exchange(current->shuffled_from_nobody, true))
        hint("the shuffle at " + place_text(thread.place) + " reads from a lane that is not taking part",
             /*is_routine=*/true);
    }
  });
}

void record(Meetings& meetings, unsigned group, bool whole_warp, Time now) {
  if (whole_warp) {
    meetings.all = now;
    return;
  }
  std::array<Time, kLanes> known{};
  for_each_lane(group, [&](unsigned lane) {
    for (unsigned other = 0; other < kLanes; ++other)
      known[other] = std::max(known[other], meetings.pairs[lane][other]);
  });
  for_each_lane(group, [&](unsigned lane) { known[lane] = now; });
  for_each_lane(group, [&](unsigned lane) { meetings.pairs[lane] = known; });
}

/// Completes the operation that `thread` waits in, if every live lane of its mask has come to the same one.
void try_to_meet(Rank& rank, const Thread& thread) {
  Warp& warp = rank.block.warps[thread.id / kLanes];
  Thread* lanes = &rank.block.threads[thread.id - thread.id % kLanes];
  const unsigned group = thread.mask & warp.live;
  if ((group & ~warp.waiting) != 0) return;
  bool same = true;
  Ordering ordering{};
  for_each_lane(group, [&](unsigned lane) {
    same &= lanes[lane].op == thread.op && (lanes[lane].mask & warp.live) == group;
    ordering.join(lanes[lane].ordering);
  });
  if (!same) return;

  compute(lanes, group);
  const Time now = tick(rank);
  record(thread.op == WarpOp::sync ? warp.synced : warp.met, group, group == warp.live, now);
  warp.last_meeting = now;
  warp.waiting &= ~group;
  // They go to the front, in either order, so that one warp runs far ahead of the others.
  const unsigned flip = rank.rng.below(2) * (kLanes - 1);
  for (unsigned i = 0; i < kLanes; ++i) {
    if ((group >> (i ^ flip) & 1) == 0) continue;
    Thread& lane = lanes[i ^ flip];
    lane.waiting = Waiting::no;
    lane.ordering = ordering;
    rank.block.ready.push_front(lane.id);
  }
}

Thread& device_thread(Rank& rank, Place place) {
  if (rank.thread == nullptr) refuse_on_host("a warp operation", place);
  rank.thread->place = place;
  return *rank.thread;
}

}  // namespace

uint64_t warp_op(WarpOp op, unsigned mask, uint64_t value, int argument, int width) {
  Rank& rank = this_rank();
  Thread& thread = device_thread(rank, SPMDCHECK_CALLER(rank));
  const unsigned own = 1U << thread.id % kLanes;
  if ((mask & own) == 0 || width < 1 || width > 32 || (width & (width - 1)) != 0) {
    fail(FaultKind::bad_call, thread_text(thread) + " calls the warp operation at " +
                                  place_text(thread.place) +
                                  ((mask & own) == 0 ? " with a mask that leaves its own lane out"
                                                     : " with a width that is no power of two up to 32"));
  }
  thread.waiting = Waiting::in_warp;
  thread.op = op;
  thread.mask = mask;
  thread.value = value;
  thread.argument = argument;
  thread.width = width;
  rank.block.warps[thread.id / kLanes].waiting |= own;
  try_to_meet(rank, thread);
  suspend(rank);
  return thread.result;
}

unsigned active_mask() {
  Rank& rank = this_rank();
  Thread& thread = device_thread(rank, SPMDCHECK_CALLER(rank));
  thread.waiting = Waiting::for_active_mask;
  suspend(rank);
  return thread.result;
}

void leave_warp(Rank& rank, const Thread& thread) {
  Warp& warp = rank.block.warps[thread.id / kLanes];
  warp.live &= ~(1U << thread.id % kLanes);
  for_each_lane(warp.waiting, [&](unsigned lane) {
    const Thread& other = rank.block.threads[thread.id - thread.id % kLanes + lane];
    if (other.waiting == Waiting::in_warp) try_to_meet(rank, other);
  });
}

bool answer_active_masks(Rank& rank) {
  Block& block = rank.block;
  bool any = false;
  for (unsigned id = 0; id < block.size; ++id) {
    if (block.threads[id].waiting != Waiting::for_active_mask) continue;
    Thread* lanes = &block.threads[id - id % kLanes];
    unsigned group = 0;
    for_each_lane(block.warps[id / kLanes].live, [&](unsigned lane) {
      if (lanes[lane].waiting == Waiting::for_active_mask && lanes[lane].place == block.threads[id].place)
        group |= 1U << lane;
    });
    for_each_lane(group, [&](unsigned lane) {
      lanes[lane].waiting = Waiting::no;
      lanes[lane].result = group;
      block.ready.push_back(lanes[lane].id);
    });
    any = true;
  }
  return any;
}

}  // namespace spmdcheck::emulator
