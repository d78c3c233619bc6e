// Counts steps, and tells a hang from a kernel that is only slow.
//
// Where a loop is suspected, a LoopLog is kept for a while each time that a run's length has grown fourfold,
// and for all of the second half of its steps.
#include <algorithm>

#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

constexpr int64_t kSlice = 20'000;
constexpr int64_t kFirstLog = 1'000'000;
/// So that a window is longer than a pass over a tensor.
constexpr int64_t kFirstLogPerElement = 64;
/// So that every warp has turns in a window.
constexpr int64_t kLogSlice = 500;

std::string runner_text(const Rank& rank) {
  if (!rank.launch) return "host code";
  return lane_text(*rank.launch, std::countr_zero(rank.launch->running.lanes)) + " of " +
         rank.launch->kernel->name;
}

std::string running_place(Rank& rank, const void* host_code) {
  if (!rank.launch) return std::string(rank.host.site(host_code));
  const Group& group = rank.launch->running;
  const Place place = group.code().last.place;
  return place_text(*rank.launch, place != 0 ? place : group.frame->place);
}

template <class F>
void for_each_warp(Rank& rank, const F& f) {
  if (!rank.launch) return;
  for (Block& block : rank.launch->seats) std::ranges::for_each(block.warps, f);
}

/// A thread that has had no turn may be the one that lets the others go on.
bool all_have_run(Rank& rank) {
  bool all = true;
  for_each_warp(rank, [&](const Warp& warp) {
    for (const Group& group : warp.ready) all &= (group.lanes & ~warp.logged) == 0;
  });
  return all;
}

/// A log is costly, and a few launches whose blocks keep ending need none.
bool may_be_looping(const Rank& rank) {
  constexpr int64_t kFewLaunches = 3;
  return rank.launches > kFewLaunches || rank.report.steps - rank.steps_before_block > rank.report.steps / 4;
}

[[noreturn]] void report_endless(Rank& rank, const void* host_code) {
  const std::string cause = ": it is in a loop that comes no nearer to its exit, at ";
  if (rank.loops->host_has_run() && rank.launch) {
    fail(FaultKind::endless, "host code goes on launching " + rank.launch->kernel->name + " for ever" +
                                 cause + std::string(rank.launch->site));
  }
  std::string message = runner_text(rank) + " never ends" + cause + running_place(rank, host_code);
  if (rank.launch && rank.launch->kernel->polls && rank.launch->started < rank.launch->grid.count()) {
    message += "\nthe device has room for " + std::to_string(rank.launch->capacity) + " of the " +
               std::to_string(rank.launch->grid.count()) +
               " blocks at once, so none may wait for a later one";
  }
  fail(FaultKind::endless, message);
}

void follow_loops(Rank& rank, const void* host_code) {
  const int64_t steps = rank.report.steps;
  const int64_t half = rank.setup.most_steps / 2;
  std::unique_ptr<LoopLog>& log = rank.loops;
  if (log && !rank.launch) log->note_host_running();
  if (steps < rank.next_for_loops && !(log && log->is_full())) return;
  if (!log && !may_be_looping(rank)) return;
  if (log && all_have_run(rank) && log->is_endless()) report_endless(rank, host_code);
  if (log && steps < half) {
    log.reset();
    rank.next_for_loops = std::min(3 * steps, half);
    return;
  }
  if (log) {
    log->start_window();
  } else {
    log = std::make_unique<LoopLog>(rank.code_count(), rank.setup.elements);
    rank.log_began = steps;
  }
  for_each_warp(rank, [](Warp& warp) { warp.logged = 0; });
  rank.next_for_loops = steps + std::max(steps, kFirstLogPerElement * rank.setup.elements) / 4;
}

[[noreturn]] void give_up(Rank& rank, const void* host_code) {
  const int64_t steps = rank.report.steps;
  // Without a log of some length, blocks were still ending.
  const bool has_log = rank.loops && steps - rank.log_began > steps / 8;
  rank.report.progress = has_log ? rank.loops->progress() : detail::LoopProgress::some;
  const bool is_stuck =
      steps - rank.steps_before_block > steps / 2 || rank.report.progress != detail::LoopProgress::some;
  fail(is_stuck ? FaultKind::stuck : FaultKind::too_slow,
       runner_text(rank) + " is still running at " + running_place(rank, host_code));
}

}  // namespace

void take_stock(Rank& rank, const void* host_code) {
  rank.report.steps = rank.steps();
  rank.fuel = rank.fuel_given = kSlice;
  if (rank.report.steps > rank.setup.most_steps) give_up(rank, host_code);
  // The host may be polling what a kernel wrote.
  if (!rank.launch) rank.memory.update_host();
  if (!rank.setup.is_sampled) follow_loops(rank, host_code);
  if (rank.loops) rank.fuel = rank.fuel_given = kLogSlice;
}

void start_watchdog(Rank& rank) {
  rank.fuel = rank.fuel_given = kSlice;
  rank.report.steps = 0;
  rank.next_for_loops = rank.setup.is_sampled
                            ? INT64_MAX
                            : std::min(std::max(kFirstLog, kFirstLogPerElement * rank.setup.elements),
                                       rank.setup.most_steps / 2);
}

}  // namespace spmdcheck::emulator
