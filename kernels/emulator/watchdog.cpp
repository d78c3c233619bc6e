// Counts steps, shares them between threads, and tells a hang from a kernel that is only slow.
//
// A block that has run for long is watched for a while. If no memory changes, and each thread that can run
// comes back to the very registers and stack that it had before, it will go on doing so for ever.
//
// A loop that counts, or writes, or is the host's, is judged by a LoopLog. Where one is suspected, a log is
// kept for a while each time that a run's length has grown fourfold, and for all of the second half of its
// steps.
#include <algorithm>
#include <bit>

#include "rank.h"

namespace spmdcheck::emulator {

SPMDCHECK_TLS int64_t fuel;
SPMDCHECK_TLS Rank* followed;

namespace {

constexpr int64_t kSlice = 20'000;
constexpr int64_t kFirstWatch = 200'000;
constexpr int64_t kWatchSteps = 20'000;
constexpr int64_t kWatchStepsPerThread = 300;
constexpr int64_t kWatchSlice = 64;
constexpr int64_t kFirstLog = 1'000'000;
/// So that a window is longer than a pass over a tensor.
constexpr int64_t kFirstLogPerElement = 64;
/// So that every thread has turns in a window.
constexpr int64_t kLogSlice = 500;

/// Brent's search for a cycle: the state is saved at each power of two.
void observe(Watch::Trace& trace, const Thread& thread, Place place, const char* frame) {
  const std::string_view state(frame, thread.stack + thread.stack_size - reinterpret_cast<uintptr_t>(frame));
  if (!trace.repeats) trace.repeats = trace.place == place && trace.state == state;
  if (!std::has_single_bit(static_cast<uint64_t>(++trace.steps)) || trace.repeats) return;
  trace.place = place;
  trace.state = state;
}

void conclude(Rank& rank) {
  rank.watch.on = false;
  std::vector<unsigned> looping;
  for (unsigned id = 0; id < rank.block.size; ++id) {
    const Watch::Trace& trace = rank.watch.traces[id];
    if (trace.repeats) {
      looping.push_back(id);
    } else if (trace.steps > 0 || rank.block.threads[id].waiting == Waiting::no) {
      return;
    }
  }
  const bool others_to_come = rank.launch.blocks.size() < uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  fail(FaultKind::endless,
       "block " + index_text(blockIdx, gridDim) + " of " + rank.launch.name + " never ends:\n" +
           threads_text(looping) + ": in a loop that changes nothing, at " +
           place_text(rank.watch.traces[looping.front()].place) +
           (others_to_come ? "\n(a block may not wait for another, which need not have started)" : ""));
}

std::string runner_text(const Rank& rank) {
  return rank.thread != nullptr ? thread_text(*rank.thread) + " of " + rank.launch.name : "host code";
}

/// A thread that has had no turn may be the one that lets the others go on.
bool all_have_run(const Rank& rank) {
  for (unsigned id = 0; rank.thread != nullptr && id < rank.block.size; ++id) {
    if (rank.block.threads[id].waiting == Waiting::no && !rank.loops->has_run(id)) return false;
  }
  return true;
}

/// A log is costly, and a few launches whose blocks keep ending need none.
bool may_be_looping(const Rank& rank) {
  constexpr int64_t kFewLaunches = 3;
  return rank.launches > kFewLaunches || rank.report.steps - rank.block.steps_before > rank.report.steps / 4;
}

void follow_loops(Rank& rank, Place place) {
  const int64_t steps = rank.report.steps;
  const int64_t half = rank.setup.most_steps / 2;
  std::unique_ptr<LoopLog>& log = rank.loops;
  if (log) log->note_running(thread_or_host(rank));
  if (steps < rank.next_for_loops && !(log && log->is_full())) return;
  if (!log && !may_be_looping(rank)) return;
  if (log && all_have_run(rank) && log->is_endless()) {
    const bool is_hosts = log->has_run(LoopLog::kHost) && rank.thread != nullptr;
    fail(FaultKind::endless,
         (is_hosts ? "host code goes on launching " + std::string(rank.launch.name) + " for ever"
                   : runner_text(rank) + " never ends") +
             ": it is in a loop that comes no nearer to its exit, at " +
             place_text(is_hosts ? rank.launch.place : place));
  }
  if (log && steps < half) {
    log.reset();
    rank.next_for_loops = std::min(3 * steps, half);
  } else {
    if (log) {
      log->start_window();
    } else {
      log = std::make_unique<LoopLog>(rank.module.size(), rank.setup.elements);
      rank.log_began = steps;
    }
    rank.next_for_loops = steps + std::max(steps, kFirstLogPerElement * rank.setup.elements) / 4;
  }
  followed = log ? &rank : nullptr;
  count_steps(rank);
}

[[noreturn]] void give_up(Rank& rank, Place place) {
  const int64_t steps = rank.report.steps;
  // Without a log of some length, blocks were still ending; or the kernel is a built-in one, which keeps
  // none.
  const bool has_log = rank.loops && steps - rank.log_began > steps / 8;
  rank.report.progress = has_log ? rank.loops->progress() : detail::LoopProgress::some;
  const bool is_stuck =
      steps - rank.block.steps_before > steps / 2 || rank.report.progress != detail::LoopProgress::some;
  fail(is_stuck ? FaultKind::stuck : FaultKind::too_slow,
       runner_text(rank) + " is still running at " + place_text(place));
}

[[gnu::noinline]] void take_stock(Rank& rank, const void* code, const char* frame) {
  count_steps(rank);
  const Place place = rank.module.place_of(code);
  const int64_t steps = rank.report.steps;
  if (steps > rank.setup.most_steps) give_up(rank, place);
  if (rank.module.reports_comparisons()) follow_loops(rank, place);
  if (rank.thread == nullptr) return;

  Watch& watch = rank.watch;
  for (const Saved& saved : watch.overwritten) watch.on &= saved.is_unchanged();
  // Within an atomic, the last store is still to come.
  watch.overwritten.erase(watch.overwritten.begin(),
                          watch.overwritten.end() - (rank.in_atomic && !watch.overwritten.empty() ? 1 : 0));
  if (watch.on) {
    Watch::Trace& trace = watch.traces[rank.thread->id];
    observe(trace, *rank.thread, place, frame);
    if (steps >= watch.until) return conclude(rank);
    if (trace.steps % kWatchSlice != 0) return;
  } else if (steps - rank.block.steps_before >= watch.next) {
    watch = {true, 4 * watch.next,
             steps + std::max(kWatchSteps + kWatchStepsPerThread * rank.block.size, watch.next / 8),
             std::vector<Watch::Trace>(rank.block.size)};
    count_steps(rank);
  }
  if (rank.in_atomic) return;
  // A thread that spins must not keep the others waiting for their __activemask.
  if (rank.block.ready.empty()) answer_active_masks(rank);
  yield(rank);
}

/// Puts the caller's registers on the stack, just above `mark`.
[[gnu::noinline]] void out_of_fuel(const void* code) {
  __builtin_unwind_init();
  // It fills the frame, so that no stale padding lies between.
  alignas(8) const char mark[24] = {};
  if (current != nullptr) {
    take_stock(*current, code, mark);
  } else {
    fuel = kSlice;
  }
}

}  // namespace

void count_steps(Rank& rank) {
  rank.report.steps += rank.fuel_given - fuel;
  fuel = rank.fuel_given = rank.watch.on ? 0 : rank.loops ? kLogSlice : kSlice;
}

void forget_loops(Rank& rank) {
  followed = nullptr;
  rank.loops.reset();
  rank.launches = 0;
  rank.next_for_loops =
      std::min(std::max(kFirstLog, kFirstLogPerElement * rank.setup.elements), rank.setup.most_steps / 2);
}

void start_watching_block(Rank& rank) {
  rank.watch.on = false;
  rank.watch.overwritten.clear();
  rank.watch.next = kFirstWatch;
  rank.block.steps_before = rank.report.steps + rank.fuel_given - fuel;
}

/// From -fsanitize-coverage=trace-pc, at each basic block.
extern "C" void __wrap___sanitizer_cov_trace_pc() {
  if (--fuel < 0) return out_of_fuel(__builtin_return_address(0));
  if (traced != nullptr) trace_block(__builtin_return_address(0));
}

}  // namespace spmdcheck::emulator
