// Runs a grid: blocks one after another, and a block's threads as fibers, both in an order that the seed
// picks.
#include <algorithm>
#include <numeric>

#include "rank.h"

SPMDCHECK_TLS uint3 threadIdx;
SPMDCHECK_TLS uint3 blockIdx;
SPMDCHECK_TLS uint3 blockDim;
SPMDCHECK_TLS uint3 gridDim;

namespace spmdcheck::emulator {

SPMDCHECK_TLS Rank* current;

namespace {

using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using boost::context::detail::transfer_t;

/// About what a switch of threads costs, in steps.
constexpr int64_t kSwitchSteps = 4;

bool has_left(const Thread& thread) { return thread.waiting >= Waiting::returned; }

std::span<Thread> threads_of(Block& block) { return {block.threads.data(), block.size}; }

/// Forwards and backwards show most faults of order, whichever way they run; a shuffle shows the rest.
void queue_live_threads(Rank& rank) {
  ReadyQueue& ready = rank.block.ready;
  const int64_t order = rank.rng.below(3);
  for (const Thread& thread : threads_of(rank.block)) {
    if (has_left(thread)) continue;
    order == 0 ? ready.push_front(thread.id) : ready.push_back(thread.id);
  }
  for (unsigned i = 1; order == 2 && i < ready.size(); ++i) std::swap(ready[i], ready[rank.rng.below(i + 1)]);
}

/// A line for each thing that threads of the block are doing.
std::string whereabouts(Block& block) {
  std::map<std::string, std::vector<unsigned>> by_deed;
  for (const Thread& thread : threads_of(block)) {
    if (thread.waiting == Waiting::returned) continue;
    const std::string deed = thread.waiting == Waiting::ended ? "ran past it to the kernel's end"
                             : thread.waiting == Waiting::at_barrier
                                 ? "at the barrier at " + place_text(thread.place)
                                 : "in the warp operation at " + place_text(thread.place);
    by_deed[deed].push_back(thread.id);
  }
  std::string text;
  for (const auto& [deed, ids] : by_deed) text += "\n" + threads_text(ids) + ": " + deed;
  return text;
}

std::string block_text(const Rank& rank) {
  return "block " + index_text(blockIdx, gridDim) + " of " + rank.launch.name;
}

/// CUDA excuses a thread that has exited. One that got there by skipping the barrier is not excused, since a
/// barrier may only be under a condition that the whole block shares.
void open_barrier(Rank& rank) {
  Block& block = rank.block;
  const Thread* first = nullptr;
  uint64_t count = 0;
  Ordering ordering{};
  for (const Thread& thread : threads_of(block)) {
    if (thread.waiting == Waiting::returned) continue;
    if (first == nullptr) first = &thread;
    if (thread.waiting == Waiting::ended || thread.site != first->site) {
      fail(FaultKind::divergent_barrier,
           "not all threads of " + block_text(rank) + " reach the same barrier:" + whereabouts(block));
    }
    count += thread.value;
    ordering.join(thread.ordering);
  }
  for (Thread& thread : threads_of(block)) {
    if (has_left(thread)) continue;
    thread.waiting = Waiting::no;
    thread.result = count;
    // Threads that each fence and then meet have one of them tell the other blocks.
    thread.ordering = ordering;
  }
  block.at_barrier = 0;
  block.last_barrier = tick(rank);
  queue_live_threads(rank);
}

void run_threads(transfer_t from);

/// Whoever is resumed stores the context that was left, in the place that the jump names.
void arrive(transfer_t from) { *static_cast<Context*>(from.data) = from.fctx; }

void become(Rank& rank, Thread& thread) {
  threadIdx = thread.index;
  rank.thread = &thread;
  fuel -= kSwitchSteps;
}

/// Goes straight to the next thread that is ready, and to the scheduler only if there is none.
[[gnu::always_inline]] inline void switch_away(Rank& rank, Context& own) {
  if (rank.block.ready.empty()) {
    rank.thread = nullptr;
    return arrive(jump_fcontext(rank.scheduler, static_cast<void*>(&own)));
  }
  Thread& next = rank.block.threads[rank.block.ready.pop()];
  if (next.stack == 0) {
    next.stack = rank.stacks->take();
    // Stacks that all began at one offset in a page would fight over a few lines of the cache.
    next.stack_size = kStackBytes - size_t{next.id % 61} * 64;
    next.context =
        make_fcontext(Range{nullptr, next.stack}.data() + next.stack_size, next.stack_size, run_threads);
  }
  become(rank, next);
  // Hundreds of stacks take turns, so the one after this is not in the cache.
  if (!rank.block.ready.empty()) __builtin_prefetch(rank.block.threads[rank.block.ready[0]].context);
  if (&next.context != &own) arrive(jump_fcontext(next.context, static_cast<void*>(&own)));
}

/// A fiber's whole life. It goes on to threads that have not started for as long as they are next.
void run_threads(transfer_t from) {
  arrive(from);
  Rank& rank = *current;
  Block& block = rank.block;
  for (;;) {
    Thread& thread = *rank.thread;
    rank.launch.body(rank.launch.arguments);
    if (rank.pending.region != nullptr || rank.hidden.at != 0) settle(rank);
    thread.waiting = thread.reached_end ? Waiting::ended : Waiting::returned;
    rank.watch.on = false;
    --block.live;
    if (followed != nullptr) rank.loops->note_gap(0, LoopLog::kThreadsLeft, block.live);
    leave_warp(rank, thread);
    if (block.ready.empty() || block.threads[block.ready[0]].stack != 0) {
      rank.stacks->give_back(thread.stack);
      switch_away(rank, thread.context);
    }
    Thread& next = block.threads[block.ready.pop()];
    next.stack = thread.stack;
    next.stack_size = thread.stack_size;
    become(rank, next);
  }
}

void run_block(Rank& rank, uint3 index) {
  Block& block = rank.block;
  blockIdx = index;
  block.began = block.last_barrier = tick(rank);
  rank.launch.blocks.emplace_back(block.began, index);
  block.live = block.size;
  block.at_barrier = 0;
  for (Thread& thread : threads_of(block)) {
    thread.stack = 0;
    thread.reached_end = false;
    thread.waiting = Waiting::no;
    thread.ordering = {};
  }
  for (unsigned first = 0; first < block.size; first += kLanes) {
    block.warps[first / kLanes].live = ~0U >> (kLanes - std::min(kLanes, block.size - first));
    block.warps[first / kLanes].waiting = 0;
  }
  start_watching_block(rank);
  block.ready.clear();
  queue_live_threads(rank);
  while (block.live > 0) {
    switch_away(rank, rank.scheduler);
    if (rank.report.fault) std::longjmp(rank.way_out, 1);
    if (block.live == 0 || (block.at_barrier < block.live && answer_active_masks(rank))) continue;
    if (block.at_barrier < block.live) {
      fail(block.at_barrier > 0 ? FaultKind::divergent_barrier : FaultKind::hang,
           "the threads of " + block_text(rank) + " wait for each other for ever:" + whereabouts(block));
    }
    open_barrier(rank);
  }
  rank.report.threads += block.size;
}

std::string shared_refusal(size_t fixed, size_t dynamic, size_t allowed) {
  if (fixed > kUsualSharedBytes) {
    return "it has " + std::to_string(fixed) + " bytes of static shared memory, and may have " +
           std::to_string(kUsualSharedBytes);
  }
  const size_t most = std::clamp(allowed, kUsualSharedBytes - fixed, kMostSharedBytes - fixed);
  if (dynamic <= most) return "";
  return "it asks for " + std::to_string(dynamic) + " bytes of shared memory, and may have " +
         std::to_string(most) + (fixed > 0 ? " beside its " + std::to_string(fixed) + " static ones" : "");
}

/// Why a GPU would refuse a launch that has blocks, if it would.
std::string refusal(const Grid& grid, size_t shared_bytes_allowed) {
  const auto [x, y, z] = grid.threads;
  if (grid.blocks.x > INT32_MAX || grid.blocks.y > 65535 || grid.blocks.z > 65535)
    return "a grid may be at most (2^31 - 1, 65535, 65535)";
  if (x == 0 || y == 0 || z == 0) return "its blocks have no threads";
  if (std::max(x, y) > kMostThreads || z > 64 || x * y * z > kMostThreads)
    return "a block may have at most 1024 threads, and 64 along z";
  return shared_refusal(0, grid.shared_bytes, shared_bytes_allowed);
}

/// Of the static shared variables that this launch has written. nvcc drops those that are never used.
size_t static_shared_bytes(const Rank& rank) {
  size_t bytes = 0;
  for (const Region* variable : rank.module.static_shared())
    bytes += variable->last_store >= rank.launch.began ? variable->size : 0;
  return bytes;
}

void refuse_launch_if(const std::string& launch, const std::string& reason) {
  if (!reason.empty()) fail(FaultKind::refused_launch, launch + " does not run: " + reason);
}

void prepare(Rank& rank, const Grid& grid) {
  gridDim = grid.blocks;
  blockDim = grid.threads;
  rank.block.size = 0;
  for (unsigned z = 0; z < blockDim.z; ++z) {
    for (unsigned y = 0; y < blockDim.y; ++y) {
      for (unsigned x = 0; x < blockDim.x; ++x) {
        Thread& thread = rank.block.threads[rank.block.size];
        thread.id = rank.block.size++;
        thread.index = {x, y, z};
      }
    }
  }
  if (Region* dynamic = rank.module.dynamic_shared()) {
    dynamic->size = grid.shared_bytes;
    dynamic->forget_accesses();
  }
  rank.launch.began = tick(rank);
  rank.launch.blocks.clear();
  rank.launch.released.clear();
  rank.launch.published.clear();
  if (!rank.launch.replaced.empty()) rank.launch.replaced = {};
  rank.jostle = rank.rng.one_of(std::array<unsigned, 4>{4, 32, 128, 256});
}

}  // namespace

Time tick(Rank& rank) {
  if (rank.clock == kLatestTime) fail(FaultKind::too_slow, "it synchronises too often to be followed");
  return ++rank.clock;
}

// Each call that is open across a switch costs a mispredicted return, so barriers have this inlined.
[[gnu::always_inline]] inline static void leave_thread(Rank& rank) {
  if (rank.pending.region != nullptr || rank.hidden.at != 0) settle(rank);
  switch_away(rank, rank.thread->context);
}

void suspend(Rank& rank) { leave_thread(rank); }

void yield(Rank& rank) {
  if (rank.block.ready.empty()) return;
  rank.block.ready.push_back(rank.thread->id);
  suspend(rank);
}

void run_grid(const Grid& grid, const char* name, void (*thread)(const void*), const void* arguments,
              size_t argument_bytes) {
  Rank& rank = this_rank();
  const std::string where = place_text(SPMDCHECK_CALLER(rank));
  if (rank.thread != nullptr)
    fail(FaultKind::unsupported, where + ": the emulator cannot run a launch from device code");
  const std::string text = name + ("<<<" + index_text(grid.blocks, grid.blocks)) + ", " +
                           index_text(grid.threads, grid.threads) + ">>> at " + where;
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) {
    rank.last_error = cudaErrorInvalidConfiguration;
    if (rank.report.empty_launch.empty()) rank.report.empty_launch = text + " does not run: it has no blocks";
    return;
  }
  refuse_launch_if(text, refusal(grid, rank.shared_bytes_allowed));
  hint("it launches " + text, /*is_routine=*/true);
  ++rank.launches;
  rank.launch.name = name;
  rank.launch.text = text;
  rank.launch.place = SPMDCHECK_CALLER(rank);
  rank.launch.body = thread;
  rank.launch.arguments = arguments;
  rank.launch.argument_bytes = argument_bytes;
  prepare(rank, grid);
  rank.stacks = Stacks::borrow();

  // A stride with no factor in common with the count visits every block once.
  const uint64_t count = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  // A loop of launches is seen to repeat only if their blocks keep one order.
  const int64_t order = followed != nullptr ? 0 : rank.rng.below(3);
  uint64_t stride = order == 0 ? 1 : order == 1 ? count - 1 : rank.rng.next() % count;
  while (std::gcd(stride, count) != 1) ++stride;
  uint64_t at = order == 0 ? 0 : order == 1 ? count - 1 : rank.rng.next() % count;
  for (uint64_t i = 0; i < count; ++i, at = (at + stride) % count) {
    if (followed != nullptr) rank.loops->note_gap(0, LoopLog::kBlocksLeft, static_cast<double>(count - i));
    run_block(rank, {static_cast<unsigned>(at % gridDim.x), static_cast<unsigned>(at / gridDim.x % gridDim.y),
                     static_cast<unsigned>(at / gridDim.x / gridDim.y)});
  }
  rank.stacks.reset();
  refuse_launch_if(text,
                   shared_refusal(static_shared_bytes(rank), grid.shared_bytes, rank.shared_bytes_allowed));
  if (rank.uninitialised_read) fail(FaultKind::uninitialised_read, "");
}

void check_bounds(int most_threads, int /*least_blocks*/, int /*most_blocks_in_cluster*/) {
  const Rank& rank = this_rank();
  if (rank.thread == nullptr || most_threads <= 0 || rank.block.size <= static_cast<unsigned>(most_threads))
    return;
  refuse_launch_if(rank.launch.text,
                   "its __launch_bounds__ allow " + std::to_string(most_threads) + " threads in a block");
}

void reach_end() {
  if (current != nullptr && current->thread != nullptr) current->thread->reached_end = true;
}

int barrier(int site, bool predicate) {
  Rank& rank = this_rank();
  const Place place = SPMDCHECK_CALLER(rank);
  if (rank.thread == nullptr) refuse_on_host("__syncthreads", place);
  Thread& thread = *rank.thread;
  thread.waiting = Waiting::at_barrier;
  thread.site = site;
  thread.place = place;
  thread.value = predicate ? 1 : 0;
  ++rank.block.at_barrier;
  leave_thread(rank);
  return static_cast<int>(thread.result);
}

void pause() {
  if (Rank& rank = this_rank(); rank.thread != nullptr) yield(rank);
}

void trap() {
  Rank& rank = this_rank();
  fail(FaultKind::crash, (rank.thread != nullptr ? thread_text(*rank.thread) : "host code") + " traps at " +
                             place_text(SPMDCHECK_CALLER(rank)));
}

}  // namespace spmdcheck::emulator
