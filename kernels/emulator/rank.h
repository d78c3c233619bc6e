// The state of one emulated device. Each belongs to one thread of the host, and runs one block at a time.
#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <csetjmp>
#include <cstring>
#include <optional>
#include <unordered_map>
#include <utility>

#include "loops.h"
#include "memory.h"
#include "module.h"
#include "network.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/emulated_api.h"
#include "spmdcheck/kernels/backend/platform.h"
#include "stacks.h"

#define SPMDCHECK_TLS __attribute__((tls_model("initial-exec"))) __thread

extern SPMDCHECK_TLS uint3 threadIdx;
extern SPMDCHECK_TLS uint3 blockIdx;
extern SPMDCHECK_TLS uint3 blockDim;
extern SPMDCHECK_TLS uint3 gridDim;

namespace spmdcheck::emulator {

using detail::Fault;
using detail::FaultKind;
using Context = boost::context::detail::fcontext_t;

inline constexpr unsigned kLanes = 32;
/// A thread may have 512 KB of local memory.
inline constexpr size_t kStackBytes = size_t{640} << 10;

enum class Waiting : uint8_t { no, at_barrier, in_warp, for_active_mask, returned, ended };

/// What fences and atomics have ordered for a thread.
struct Ordering {
  /// What any thread did before this, and published, is ordered before what this one does.
  Time acquired;
  /// The same, for the threads of its block alone.
  Time acquired_in_block;
  /// When it last ran a fence for the device.
  Time fenced;
  /// When it last ran a fence for its block alone.
  Time fenced_in_block;

  void join(const Ordering& other) {
    acquired = std::max(acquired, other.acquired);
    acquired_in_block = std::max(acquired_in_block, other.acquired_in_block);
    fenced = std::max(fenced, other.fenced);
    fenced_in_block = std::max(fenced_in_block, other.fenced_in_block);
  }
};

/// The latest fences before the atomic or volatile writes to an address.
struct Release {
  Time fenced = 0;
  Time fenced_in_block = 0;
  /// What the writers in that block had acquired, which they pass on within it.
  Time passed_on = 0;
};

/// The times before which a block's accesses came before one of its releases.
struct Published {
  /// For all its threads, by a barrier.
  Time block = 0;
  /// By warp, for a warp operation that came before a lane's release.
  std::unordered_map<unsigned, Time> warps;
  /// By thread, for its own fence.
  std::unordered_map<unsigned, Time> threads;
};

/// A CUDA thread, which is a fiber.
struct Thread {
  Context context;
  /// The lowest address; 0 until it starts.
  uintptr_t stack;
  size_t stack_size;
  unsigned id;
  uint3 index;
  Waiting waiting;
  bool reached_end;
  Ordering ordering;

  // What it waits in.
  Place place;
  int site;
  WarpOp op;
  unsigned mask;
  int argument;
  int width;
  uint64_t value;
  uint64_t result;
};

/// When lanes last met.
struct Meetings {
  Time all;
  std::array<std::array<Time, kLanes>, kLanes> pairs;

  bool since(Time time, unsigned a, unsigned b) const {
    return time < all || time < pairs[a % kLanes][b % kLanes];
  }
};

struct Warp {
  unsigned live;
  unsigned waiting;
  /// In __syncwarp, which orders memory.
  Meetings synced;
  /// In any warp operation. A value that was read before one cannot see a write after it.
  Meetings met;
  /// When any of its lanes last met, in either way.
  Time last_meeting;
};

/// Threads that can run. Each is in it at most once.
class ReadyQueue {
 public:
  bool empty() const { return size_ == 0; }
  void clear() { size_ = 0; }
  void push_back(unsigned id) { ids_[(first_ + size_++) % kMostThreads] = id; }
  void push_front(unsigned id) {
    ids_[--first_ % kMostThreads] = id;
    ++size_;
  }
  unsigned pop() {
    --size_;
    return ids_[first_++ % kMostThreads];
  }
  uint16_t& operator[](unsigned i) { return ids_[(first_ + i) % kMostThreads]; }
  unsigned size() const { return size_; }

 private:
  std::array<uint16_t, kMostThreads> ids_{};
  unsigned first_ = 0;
  unsigned size_ = 0;
};

struct Replaced {
  uint64_t value;
  size_t bytes;
  Time time;
};

/// Some bytes as they were, or as they really are.
struct Saved {
  uintptr_t at = 0;
  std::string bytes;

  Saved() = default;
  Saved(uintptr_t at, size_t size)
      : at(at), bytes(reinterpret_cast<const char*>(Range{nullptr, at}.data()), size) {}
  bool is_unchanged() const {
    return std::memcmp(Range{nullptr, at}.data(), bytes.data(), bytes.size()) == 0;
  }
};

struct Launch {
  const char* name = nullptr;
  /// With its grid and its place.
  std::string text;
  Place place = 0;
  void (*body)(const void*) = nullptr;
  const void* arguments = nullptr;
  size_t argument_bytes = 0;
  Time began = 0;
  /// When each block so far began, and which it is.
  std::vector<std::pair<Time, uint3>> blocks;
  /// By address.
  std::unordered_map<uintptr_t, Release> released;
  /// By the time at which a block began.
  std::unordered_map<Time, Published> published;
  /// By address, what the latest compare-and-swap, exchange or the like replaced.
  std::unordered_map<uintptr_t, Replaced> replaced;
};

struct Block {
  unsigned size = 0;
  unsigned live = 0;
  unsigned at_barrier = 0;
  Time began = 0;
  Time last_barrier = 0;
  int64_t steps_before = 0;
  std::array<Thread, kMostThreads> threads{};
  std::array<Warp, kMostThreads / kLanes> warps{};
  ReadyQueue ready;
};

/// A store that races with another access unless it turns out to change nothing, as when many threads set a
/// flag. A hook runs before its store, so that is settled later.
struct PendingStore {
  const Region* region = nullptr;
  Saved before = {};
  Access access{};
  Access earlier{};
  bool earlier_is_store = false;
};

/// The search for a state that a thread returns to for ever. See watchdog.cpp.
struct Watch {
  struct Trace {
    Place place;
    std::string state;
    int64_t steps;
    bool repeats;
  };
  bool on = false;
  int64_t next = 0;
  int64_t until = 0;
  std::vector<Trace> traces;
  /// What the stores since the last step overwrote.
  std::vector<Saved> overwritten = {};
};

struct Rank {
  explicit Rank(std::string_view image) : module(image, memory) {}

  /// The running thread, or null in host code.
  Thread* thread = nullptr;
  Time clock = 1;
  bool in_atomic = false;
  Memory memory;
  Module module;
  Launch launch;
  Block block;
  PendingStore pending;
  /// What memory really holds, while a load is being shown an older value.
  Saved hidden;
  Watch watch;
  /// There is one at times in a long run. Its window ends, or the next log begins, at `next_for_loops` steps.
  std::unique_ptr<LoopLog> loops;
  int64_t next_for_loops = 0;
  int64_t log_began = 0;
  int64_t launches = 0;
  /// For each place in the module, its number in the report's trace, counted from 1; or 0.
  std::vector<uint16_t> traced_places;
  /// Held during a launch.
  Stacks::Loan stacks;
  Context scheduler = nullptr;

  detail::RankSetup setup;
  /// Among the ranks of this process.
  int seat = 0;
  int ranks = 1;
  detail::RankReport report;
  Rng rng{0};
  /// Of this launch: the chance in 256 that an atomic lets other threads go first.
  unsigned jostle = 0;
  int64_t fuel_given = 0;
  /// It is reported at the end of its launch, unless a racing write shows the better explanation first.
  Fault uninitialised_read;
  bool shuffled_from_nobody = false;
  cudaError_t last_error = cudaSuccess;
  /// The most dynamic shared memory that any kernel has opted in to.
  size_t shared_bytes_allowed = 0;
  /// They last for one case.
  std::deque<ncclComm> comms;
  std::jmp_buf way_out{};
};

/// Null on a thread that is running no rank.
extern SPMDCHECK_TLS Rank* current;
/// Steps left until the watchdog is called.
extern SPMDCHECK_TLS int64_t fuel;
/// The rank of this thread, if it is being traced.
extern SPMDCHECK_TLS Rank* traced;

/// The rank of this thread, while it has a log of its loops.
extern SPMDCHECK_TLS Rank* followed;

inline unsigned thread_or_host(const Rank& rank) {
  return rank.thread != nullptr ? rank.thread->id : LoopLog::kHost;
}

/// Where the enclosing function was called from.
#define SPMDCHECK_CALLER(rank) \
  (rank).module.place_of(static_cast<const char*>(__builtin_return_address(0)) - 1)

// messages.cpp
/// Ends this rank's run.
[[noreturn]] void fail(FaultKind kind, const std::string& message);
[[noreturn]] void fail_for_memory();
[[noreturn]] void refuse_on_host(const char* what, Place place);
[[noreturn]] void refuse_thread();
/// The rank of this thread. The process ends if there is none.
inline Rank& this_rank() {
  if (current == nullptr) refuse_thread();
  return *current;
}
[[noreturn]] void fail(const Fault& fault);
/// A fault about the element at an address.
Fault fault_at(const Region& region, uintptr_t at, FaultKind kind, std::string message);
void hint(const std::string& text, bool is_routine = false);
std::string place_text(Place place);
std::string index_text(uint3 index, dim3 size);
/// As in "thread 3 of block 0"; for the running thread, or for the one that made an access.
std::string thread_text(const Thread& thread);
std::string thread_text(Access access);
/// Of the running block: "threads 0 to 15, 32".
std::string threads_text(const std::vector<unsigned>& ids);
/// As in "output[3]".
std::string address_text(const Region& region, uintptr_t at);
/// Why these bytes may not be used.
std::string trespass_text(uintptr_t at, size_t bytes);

// scheduler.cpp
/// Leaves the running thread. It must have been queued, or be waiting for something.
void suspend(Rank& rank);
/// Lets the other threads of the block run.
void yield(Rank& rank);
Time tick(Rank& rank);

// warps.cpp
void leave_warp(Rank& rank, const Thread& thread);
/// Answers the threads that wait in __activemask. False if there are none.
bool answer_active_masks(Rank& rank);

// shadow.cpp
/// Deals with what the last hooks left open. It must be called before another thread runs.
void settle(Rank& rank);

// watchdog.cpp
/// Brings `report.steps` up to date, and refuels.
void count_steps(Rank& rank);
void start_watching_block(Rank& rank);
/// At the start and the end of a run.
void forget_loops(Rank& rank);

// trace.cpp
void start_trace(Rank& rank);
void trace_block(const void* code);

void end_trace(Rank& rank);

// cuda_api.cpp
/// Fails unless these bytes are live device memory that `call` may use so.
Range device_range(const void* data, size_t bytes, bool writes, const std::string& call);

}  // namespace spmdcheck::emulator
