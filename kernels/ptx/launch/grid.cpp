// Runs a grid: which blocks run at once, and which warp goes next. The seed picks both.
#include <algorithm>
#include <numeric>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

/// If no block ends for this long, those that run may be waiting for one that has not started.
constexpr int64_t kStepsBeforeAnother = 2000;
constexpr int64_t kStepsPerWarp = 3;

Block& add_seat(Launch& launch) {
  Block& block = launch.seats.emplace_back();
  block.seat = launch.seats.size() - 1;
  block.warps.resize((launch.block_size + kLanes - 1) / kLanes);
  for (size_t i = 0; i < block.warps.size(); ++i) block.warps[i].first_thread = i * kLanes;
  for (const uint32_t number : launch.kernel->shared) {
    const SharedVariable& variable = launch.rank.program->shared[number];
    const size_t bytes = number == kDynamicShared ? launch.shared_bytes : variable.bytes;
    block.shared.push_back({.begin = kSharedWindow + (uint64_t{number} << kSharedBits),
                            .size = bytes,
                            .data = launch.rank.memory.fresh_bytes(bytes),
                            .is_shared = true,
                            .is_unwatched = launch.rank.triton.has_value(),
                            .name = variable.name});
    if (!block.shared.back().data) fail_for_memory();
    launch.rank.fuel -= static_cast<int64_t>(bytes / 64);
  }
  return block;
}

void give_turn(Launch& launch, Block& block) {
  launch.block = &block;
  block.resumed = launch.rank.tick();
  launch.turns.emplace_back(block.resumed, block.serial);
}

void start_block(Launch& launch, Block& block, uint64_t serial) {
  Rank& rank = launch.rank;
  block.serial = serial;
  block.index = launch.index_of_block(serial);
  give_turn(launch, block);
  block.began = block.last_barrier = block.resumed;
  block.live = launch.block_size;
  block.fences = 0;
  block.orders.clear();
  if (!block.strong_writes.released.empty() || !block.strong_writes.replaced.empty())
    block.strong_writes = {};
  for (Barrier& barrier : block.barriers) {
    if (barrier.arrived > 0) barrier = {};
  }
  if (Region* reserved = launch.shared_near(kSharedWindow + (kReservedShared << kSharedBits))) {
    std::fill_n(reserved->data.get(), reserved->size, std::byte{0});
    reserved->all_written = true;
  }
  block.queue.clear();
  for (Warp& warp : block.warps) {
    warp.is_queued = false;
    start_warp(launch, warp, kAllLanes >> (kLanes - std::min(kLanes, launch.block_size - warp.first_thread)));
  }
  wake_all(launch);
  rank.fuel -= kStepsPerWarp * std::ssize(block.warps);
  rank.steps_before_block = rank.steps();
  rank.report.threads += launch.block_size;
  if (rank.loops)
    rank.loops->note_gap(LoopLog::kScheduler, LoopLog::kBlocksLeft,
                         static_cast<double>(launch.grid.count() - serial));
}

/// Until one of its warps gives way, or it has ended.
void run_block(Launch& launch, Block& block) {
  if (launch.block != &block) give_turn(launch, block);
  while (block.live > 0) {
    if (block.queue.empty()) report_deadlock(launch);
    Warp& warp = *block.queue.back();
    block.queue.pop_back();
    warp.is_queued = false;
    const bool gives_way = run_warp(launch, warp);
    if (gives_way && !std::exchange(warp.is_queued, true)) block.queue.insert(block.queue.begin(), &warp);
    if (launch.rank.fuel < 0) take_stock(launch.rank, nullptr);
    if (gives_way) return;
  }
}

/// A kernel that may wait for other blocks gets them in order, as it does from every GPU; CUB relies on it.
void pick_order(Launch& launch) {
  Rng& rng = launch.rank.rng;
  const uint64_t count = launch.grid.count();
  // A loop of launches is seen to repeat only if their blocks keep one order.
  const std::optional<TritonState>& triton = launch.rank.triton;
  const int64_t order = triton                                      ? triton->reverses_blocks
                        : launch.rank.loops || launch.kernel->polls ? 0
                                                                    : rng.below(3);
  if (order == 0) return;
  launch.first_block = order == 1 ? count - 1 : rng.next() % count;
  // A stride with no factor in common with the count visits every block once.
  launch.block_stride = order == 1 ? count - 1 : rng.next() % count;
  while (std::gcd(launch.block_stride, count) != 1) ++launch.block_stride;
}

void run_blocks(Launch& launch) {
  Rank& rank = launch.rank;
  pick_order(launch);
  // Races are found whatever the schedule, so only blocks that can see each other's work need to overlap.
  size_t wanted =
      launch.kernel->polls && !rank.loops ? rank.rng.one_of(std::array<unsigned, 4>{1, 2, 3, 8}) : 1;
  std::vector<Block*> running;
  std::vector<Block*> idle;
  while (launch.started < launch.grid.count() || !running.empty()) {
    if (launch.kernel->polls && rank.steps() - rank.steps_before_block > kStepsBeforeAnother)
      wanted = running.size() + 1;
    while (running.size() < std::min<size_t>(wanted, launch.capacity) &&
           launch.started < launch.grid.count()) {
      if (idle.empty()) idle.push_back(&add_seat(launch));
      start_block(launch, *running.emplace_back(idle.back()), launch.started++);
      idle.pop_back();
    }
    const auto chosen = running.begin() + (running.size() > 1 ? rank.rng.below(std::ssize(running)) : 0);
    run_block(launch, **chosen);
    if ((*chosen)->live > 0) continue;
    idle.push_back(*chosen);
    running.erase(chosen);
  }
}

void run_samples(Launch& launch) {
  Block& block = add_seat(launch);
  for (const uint64_t serial : launch.sampler->blocks()) {
    launch.sampler->start_block();
    start_block(launch, block, serial);
    while (block.live > 0 && !launch.sampler->has_lost_track()) run_block(launch, block);
    launch.sampler->end_block();
  }
  launch.sampler->end_launch();
}

}  // namespace

Launch::Launch(Rank& rank, const LaunchRequest& request)
    : LaunchRequest(request),
      rank(rank),
      tree(rank.call_trees[kernel]),
      block_size(threads.count()),
      shared_positions(rank.program->shared.size(), -1),
      began(rank.streams.current().began),
      horizon(rank.streams.horizon()),
      jostle(kernel->polls ? rank.rng.one_of(std::array<unsigned, 4>{4, 32, 128, 256}) : 0),
      sampler(rank.setup.is_sampled ? std::make_unique<Sampler>(*this) : nullptr) {
  root_frame(tree, *kernel);
  for (std::vector<uint32_t>& indices : thread_indices) indices.resize(block_size + kLanes);
  for (unsigned z = 0, thread = 0; z < threads.z; ++z) {
    for (unsigned y = 0; y < threads.y; ++y) {
      for (unsigned x = 0; x < threads.x; ++x, ++thread)
        thread_indices[0][thread] = x, thread_indices[1][thread] = y, thread_indices[2][thread] = z;
    }
  }
  for (size_t i = 0; i < kernel->shared.size(); ++i)
    shared_positions[kernel->shared[i]] = static_cast<int>(i);
}

Launch::~Launch() = default;

Dim3 Launch::index_of_block(uint64_t serial) const {
  return grid.at(
      static_cast<uint64_t>((first_block + static_cast<__uint128_t>(serial) * block_stride) % grid.count()));
}

void wake_all(Launch& launch) {
  std::vector<Warp*>& queue = launch.block->queue;
  for (Warp& warp : launch.block->warps) {
    if (!warp.ready.empty() && !std::exchange(warp.is_queued, true)) queue.push_back(&warp);
  }
  // Forwards and backwards show most faults of order, whichever way they run; a shuffle shows the rest.
  const std::optional<TritonState>& triton = launch.rank.triton;
  const int64_t order = triton ? triton->reverses_warps : launch.rank.rng.below(3);
  if (order == 0) std::ranges::reverse(queue);
  for (size_t i = 1; order == 2 && i < queue.size(); ++i)
    std::swap(queue[i], queue[launch.rank.rng.below(static_cast<int64_t>(i) + 1)]);
}

void run_launch(Rank& rank, const LaunchRequest& request) {
  Launch& launch = *(rank.launch = std::make_unique<Launch>(rank, request));
  launch.sampler ? run_samples(launch) : run_blocks(launch);
  if (rank.uninitialised_read) fail(rank.uninitialised_read);
  rank.launch.reset();
}

}  // namespace spmdcheck::emulator
