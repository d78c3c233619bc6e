// The state of a running kernel.
#pragma once

#include <bit>
#include <deque>

#include "spmdcheck/kernels/analysis/ordering/ordering.h"

namespace spmdcheck::emulator {

struct Rank;
class Sampler;

// The emulated device is an sm_80 with few multiprocessors, so that a grid sized by their number has to loop
// even on a small tensor.
inline constexpr unsigned kMultiprocessors = 2;
inline constexpr unsigned kThreadsPerMultiprocessor = 2048;
inline constexpr unsigned kBlocksPerMultiprocessor = 32;
inline constexpr size_t kSharedBytesPerMultiprocessor = size_t{164} << 10;
inline constexpr size_t kUsualSharedBytes = size_t{48} << 10;
inline constexpr size_t kMostSharedBytes = size_t{163} << 10;
inline constexpr size_t kDeviceBytes = size_t{80} << 30;

/// As CUDA's dim3.
struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t count() const { return uint64_t{x} * y * z; }
  /// The index of the one with this number.
  Dim3 at(uint64_t number) const {
    return {static_cast<uint32_t>(number % x), static_cast<uint32_t>(number / x % y),
            static_cast<uint32_t>(number / x / y)};
  }
};

template <class F>
[[gnu::always_inline]] inline void for_each_lane(Lanes lanes, const F& f) {
  for (; lanes != 0; lanes &= lanes - 1) f(static_cast<unsigned>(std::countr_zero(lanes)));
}

/// A function, as one chain of calls reaches it. Its registers and its stack lie past its caller's, at the
/// same offsets for every thread, so threads need no call stacks of their own.
struct Frame {
  const Function* function = nullptr;
  Frame* caller = nullptr;
  /// The caller's basic block.
  uint32_t call = 0;
  uint32_t depth = 0;
  std::array<uint32_t, kWarpBanks> banks = {};
  uint32_t stack = 0;
  /// Where its local variables start among the tree's.
  uint32_t locals = 0;
  /// As an instruction's, over the calls so far.
  Place place = 0;
  uint32_t user_lines = 0;
  /// By basic block. Those of a call through a pointer are chained.
  std::vector<Frame*> callees = {};
  Frame* next = nullptr;
};

/// The frames that a kernel has reached, and the room that they need.
struct CallTree {
  std::deque<Frame> frames;
  std::vector<Extent> locals;
  std::array<uint32_t, kWarpBanks> bank_bytes = {};
  uint32_t stack_bytes = 0;
  uint32_t temporary_bytes = 0;
};

/// Lanes of a warp that are at the same place, and run together.
struct Group {
  Frame* frame;
  uint32_t block;
  Lanes lanes;
  /// The number of the barrier that it waits at, if it does.
  uint32_t barrier = UINT32_MAX;

  const BasicBlock& code() const { return frame->function->blocks[block]; }
};

/// A `cp.async` that its thread has not yet waited for.
struct AsyncCopy {
  uint64_t to;
  uint32_t bytes;
  /// How many groups its thread had committed.
  uint32_t group;
  Place place;
  /// The mbarrier that follows it, and since when. It is due once that has ended its phase.
  uint64_t barrier = 0;
  Time followed = 0;
  bool is_due = false;
};

struct Warp {
  unsigned first_thread = 0;
  Lanes live = 0;
  /// Those that have come to the kernel's closing brace.
  Lanes ended = 0;
  /// Those that have given way to the rest of the warp, and those that have run in a loop log's window.
  Lanes resting = 0;
  Lanes logged = 0;
  bool is_queued = false;
  std::vector<Group> ready;
  /// At the exit of their basic block.
  std::vector<Group> waiting;

  std::array<std::vector<uint64_t>, kWarpBanks> banks;
  /// Each lane's in turn.
  std::vector<std::byte> stacks;
  uint32_t stack_bytes = 0;
  /// How many frames these have room for.
  size_t frames = 0;

  /// In __syncwarp, which orders memory; and in any warp operation.
  Meetings synced;
  Meetings met;
  /// Digests of its last strong reads, to tell when it spins.
  std::array<uint64_t, 4> polls = {};
  std::unique_ptr<std::array<std::vector<AsyncCopy>, kLanes>> copies;
  std::array<uint32_t, kLanes> commits = {};
};

enum class BarrierKind : uint8_t { sync, arrive, count, all, any };

struct Barrier {
  unsigned arrived = 0;
  bool reduces = false;
  /// For one with a count of threads: the lanes of each warp that have arrived, and what they brought.
  unsigned expected = 0;
  std::array<Lanes, kMostThreads / kLanes> lanes = {};
  Knowledge brought;
};

struct Block {
  /// Blocks are numbered as they start. `seat` is its number among those that run at once.
  uint64_t serial = 0;
  unsigned seat = 0;
  Dim3 index;
  unsigned live = 0;
  Time began = 0;
  /// It has run since then with no other block in between.
  Time resumed = 0;
  Time last_barrier = 0;
  std::vector<Warp> warps;
  /// Those that can run, the next last.
  std::vector<Warp*> queue;
  std::array<Barrier, 16> barriers;
  std::vector<Region> shared;
  /// By thread. Empty until one needs it.
  std::vector<ThreadOrder> orders;
  /// Those that have run a fence for the device since the last barrier.
  unsigned fences = 0;
  StrongWrites strong_writes;
};

struct LaunchRequest {
  const Function* kernel;
  Dim3 grid;
  Dim3 threads;
  size_t shared_bytes;
  /// How many blocks the device has room for at once.
  unsigned capacity;
  /// Of the memory that a cooperative launch synchronises its grid in; or 0.
  uint64_t workspace;
  const std::byte* arguments;
  std::string_view site;
};

struct Launch : LaunchRequest {
  Launch(Rank& rank, const LaunchRequest& request);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  /// The values of all lanes; of a predicate, the one mask.
  template <class T>
  T* values(Operand operand) const {
    return reinterpret_cast<T*>(banks[static_cast<size_t>(operand.bank)] + operand.offset);
  }
  uint64_t read(Operand operand, unsigned lane) const {
    return operand.bytes == 4   ? values<uint32_t>(operand)[lane]
           : operand.bytes == 8 ? values<uint64_t>(operand)[lane]
                                : *values<Lanes>(operand) >> lane & 1;
  }
  void write(Operand operand, unsigned lane, uint64_t bits) const {
    if (operand.bytes == 4) values<uint32_t>(operand)[lane] = bits;
    if (operand.bytes == 8) values<uint64_t>(operand)[lane] = bits;
    if (operand.bytes == 0) write_predicate(operand, bits != 0 ? kAllLanes : 0, Lanes{1} << lane);
  }
  void write_predicate(Operand operand, Lanes value, Lanes lanes) const {
    Lanes& bits = *values<Lanes>(operand);
    bits = (bits & ~lanes) | (value & lanes);
  }

  /// Makes this the running frame of this warp.
  void enter(Warp& in, Frame& own) {
    warp = &in;
    frame = &own;
    for (size_t bank = 0; bank < kWarpBanks; ++bank)
      banks[bank] = reinterpret_cast<std::byte*>(in.banks[bank].data()) + own.banks[bank];
    banks[static_cast<size_t>(Bank::temporary)] = reinterpret_cast<std::byte*>(temporaries.data());
    banks[static_cast<size_t>(Bank::constants)] =
        reinterpret_cast<std::byte*>(const_cast<uint64_t*>(own.function->constants.data()));
  }
  std::byte* stack_of(unsigned lane) const { return warp->stacks.data() + size_t{lane} * warp->stack_bytes; }
  Place place_of(const Instruction& instruction) const {
    return instruction.place != 0 ? instruction.place : frame->place;
  }
  unsigned thread_of(unsigned lane) const { return warp->first_thread + lane; }
  /// The running block's variable that is nearest to a generic address, or null.
  Region* shared_near(uint64_t at) const {
    const uint64_t number = (at - kSharedWindow + (uint64_t{1} << (kSharedBits - 3))) >> kSharedBits;
    return number < shared_positions.size() && shared_positions[number] >= 0
               ? &block->shared[shared_positions[number]]
               : nullptr;
  }
  Dim3 index_of_block(uint64_t serial) const;

  std::array<std::byte*, kWarpBanks + 2> banks = {};
  Rank& rank;
  Block* block = nullptr;
  Warp* warp = nullptr;
  Frame* frame = nullptr;
  /// The running lanes, as of the start of their basic block.
  Group running = {};

  CallTree& tree;
  std::vector<uint64_t> temporaries;
  unsigned block_size;
  /// threadIdx's x, y and z, by thread.
  std::array<std::vector<uint32_t>, 3> thread_indices;
  /// By a variable's number in the program, its position in a block's; or -1.
  std::vector<int> shared_positions;

  Time began;
  /// All accesses before this are ordered before all of the launch's.
  Time horizon;
  /// When each block's turn began, with its serial number.
  std::vector<std::pair<Time, uint64_t>> turns;
  /// Block `serial` has the number `(first_block + serial * block_stride) % count`.
  uint64_t first_block = 0;
  uint64_t block_stride = 1;
  std::deque<Block> seats;
  uint64_t started = 0;
  StrongWrites strong_writes;
  /// By serial number, when a thread of that block last ran a fence of each scope.
  std::unordered_map<uint64_t, std::array<Time, 2>> last_fences;

  /// The chance in 256 that other threads go first at an atomic or the like.
  unsigned jostle = 0;
  /// The running lanes have just read what they read before, and should give way.
  bool is_spinning = false;
  bool has_shuffled_from_nobody = false;
  /// Only in a sampled case.
  std::unique_ptr<Sampler> sampler;
};

// grid.cpp
void run_launch(Rank& rank, const LaunchRequest& request);
/// Queues the warps of the running block that can run, in an order that the seed picks.
void wake_all(Launch& launch);

// executor.cpp
/// Readies the lanes at the start of the kernel.
void start_warp(Launch& launch, Warp& warp, Lanes lanes);
/// Runs it until it must wait, or has ended; or gives way, and then the result is true.
bool run_warp(Launch& launch, Warp& warp);
/// The lanes of a waiting group go on to the next basic block.
void resume(Warp& warp, const Group& group);

// calls.cpp
Frame& root_frame(CallTree& tree, const Function& kernel);
/// Gives a frame's registers and stack the garbage that they start with.
void open_frame(Launch& launch, Warp& warp, Frame& frame, Lanes lanes);
/// Moves the lanes that call the same function as the first into it, and returns the others.
Lanes call_function(Launch& launch, Group& group);
void return_from_function(Launch& launch, Group& group);

// synchronisation.cpp. Each is for the running warp.
void arrive_at_barrier(Launch& launch, const Group& group);
/// False if the group must wait for other lanes.
bool arrive_in_warp(Launch& launch, const Group& group);
void leave_kernel(Launch& launch, Lanes lanes);
/// Answers the lanes that wait in __activemask. False if there are none.
bool answer_active_masks(Launch& launch, Warp& warp);
[[noreturn]] void report_deadlock(Launch& launch);

// instructions/asynchronous.cpp
/// Completes a lane's copies, but for its latest `left` groups. With -1, those not yet committed too.
void complete_copies(Launch& launch, unsigned lane, int64_t left);

}  // namespace spmdcheck::emulator
