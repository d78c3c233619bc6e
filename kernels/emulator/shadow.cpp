// Judges every access to memory. Kernel files are compiled with -fsanitize=thread, and linked to these hooks
// in place of its runtime.
#include <algorithm>
#include <cstring>

#include "rank.h"

namespace spmdcheck::emulator {
namespace {

enum class Use : uint8_t { load, store, update };

std::string deed(Use use, AccessMode mode) {
  if (mode >= AccessMode::atomic) return "atomically updates";
  return use == Use::load ? "reads" : "writes";
}

[[noreturn, gnu::cold]] void report_race(const Region& region, uintptr_t at, Access now, Use use,
                                         Access earlier, Use earlier_use) {
  const auto line = [](Access access, Use use) {
    return "\n" + thread_text(access) + " " + deed(use, access.mode()) + " it at " +
           place_text(access.place());
  };
  fail(fault_at(region, at, FaultKind::data_race,
                "data race on " + address_text(region, at) + " in " + current->launch.name +
                    ", with no barrier between these:" + line(earlier, earlier_use) + line(now, use)));
}

std::string deed_text(const Rank& rank, Use use, AccessMode mode, const std::string& object, Place place) {
  const std::string who = rank.thread != nullptr ? thread_text(*rank.thread) : "host code";
  return who + " " + deed(use, mode) + " " + object + ", at " + place_text(place);
}

/// Whether a release followed an access: its own thread's, or that of a thread that it has met since.
[[gnu::noinline]] bool is_published(const Launch& launch, Access access) {
  if (access.mode() != AccessMode::plain) return true;
  const Time time = access.time();
  const auto next =
      std::ranges::partition_point(launch.blocks, [&](const auto& block) { return block.first <= time; });
  if (next == launch.blocks.begin()) return true;
  const auto found = launch.published.find(std::prev(next)->first);
  if (found == launch.published.end()) return false;
  const auto covers = [&](const std::unordered_map<unsigned, Time>& times, unsigned key) {
    const auto entry = times.find(key);
    return entry != times.end() && time < entry->second;
  };
  const Published& published = found->second;
  return time < published.block || covers(published.threads, access.thread()) ||
         covers(published.warps, access.thread() / kLanes);
}

/// Whether an earlier access of this launch is bound to come first in every schedule.
[[gnu::always_inline]] inline bool is_ordered(const Rank& rank, Time horizon, Access earlier,
                                              bool overwrites) {
  const Time time = earlier.time();
  if (time < horizon) return true;
  const Block& block = rank.block;
  const unsigned id = rank.thread->id;
  const Ordering& ordering = rank.thread->ordering;
  if (time < block.began) return time < ordering.acquired && is_published(rank.launch, earlier);
  if (time < block.last_barrier || earlier.thread() == id) return true;
  if (time < std::max(ordering.acquired, ordering.acquired_in_block) && is_published(rank.launch, earlier))
    return true;
  if (earlier.thread() / kLanes != id / kLanes) return false;
  const Warp& warp = block.warps[id / kLanes];
  return warp.synced.since(time, id, earlier.thread()) ||
         (overwrites && warp.met.since(time, id, earlier.thread()));
}

[[gnu::cold]] void defer_store(Rank& rank, const Region& region, uintptr_t at, size_t bytes, Access now,
                               Access earlier, bool earlier_is_store, bool was_written) {
  if (!was_written) report_race(region, at, now, Use::store, earlier, Use::load);
  rank.pending = {&region, {at, bytes}, now, earlier, earlier_is_store};
}

/// Blocks never interleave here, but a plain load may come before another block's atomic, however late it
/// runs. So it is at times shown what that atomic replaced: a compare-and-swap after it must then retry.
[[gnu::cold]] void show_older_value(Rank& rank, uintptr_t at, size_t bytes) {
  const auto found = rank.launch.replaced.find(at);
  if (found == rank.launch.replaced.end() || found->second.bytes != bytes) return;
  const Replaced& replaced = found->second;
  if (replaced.time >= rank.block.began || replaced.time < rank.thread->ordering.acquired ||
      rank.rng.percent(50))
    return;
  rank.hidden = {at, bytes};
  std::memcpy(Range{nullptr, at}.data(), &replaced.value, bytes);
}

void reveal(Rank& rank) {
  const uintptr_t at = std::exchange(rank.hidden.at, 0);
  std::memcpy(Range{nullptr, at}.data(), rank.hidden.bytes.data(), rank.hidden.bytes.size());
}

[[gnu::cold]] void note_uninitialised(Rank& rank, const Region& region, uintptr_t at, Use use, Access now) {
  if (rank.uninitialised_read) return;
  rank.uninitialised_read =
      fault_at(region, at, FaultKind::uninitialised_read,
               deed_text(rank, use, now.mode(), address_text(region, at) + ", which nothing has written",
                         now.place()));
}

[[gnu::cold]] void check_stray(Rank& rank, uintptr_t at, size_t bytes, Use use, AccessMode mode,
                               Place place) {
  const auto within = [&](const auto& built_in) { return at - reinterpret_cast<uintptr_t>(&built_in) < 12; };
  if (use == Use::load && (rank.module.is_constant(at) || within(threadIdx) || within(blockIdx) ||
                           within(blockDim) || within(gridDim))) {
    return;
  }
  fail(FaultKind::bad_access, deed_text(rank, use, mode, trespass_text(at, bytes), place));
}

[[gnu::noinline]] void log_access(Rank& rank, uintptr_t at, const void* caller) {
  rank.loops->note_address(thread_or_host(rank), rank.module.place_of(caller), at);
}

[[gnu::noinline]] void check_host(Rank& rank, uintptr_t at, size_t bytes, Use use, const void* caller) {
  if (followed != nullptr) log_access(rank, at, caller);
  if (!rank.memory.in_arena(at)) return;
  const Place place = rank.module.place_of(static_cast<const char*>(caller) - 1);
  const Region* region = rank.memory.find(at, bytes);
  if (region != nullptr && region->space == Space::managed) return;
  const std::string object =
      region != nullptr ? address_text(*region, at) + ", which is on the device" : trespass_text(at, bytes);
  fail(FaultKind::bad_access, deed_text(rank, use, AccessMode::plain, object, place));
}

[[noreturn, gnu::cold]] void report_read_only(Rank& rank, const Region& region, uintptr_t at, Use use,
                                              AccessMode mode, Place place) {
  fail(fault_at(region, at, FaultKind::bad_access,
                deed_text(rank, use, mode, address_text(region, at) + ", which is an input", place)));
}

template <Use kUse>
[[gnu::always_inline]] inline void check_cells(Rank& rank, Region& region, uintptr_t at, size_t bytes,
                                               AccessMode mode, Place place) {
  const Access now(rank.clock, rank.thread->id, mode, place);
  const bool shared = region.space == Space::shared;
  if (kUse != Use::load && shared) region.last_store = rank.clock;
  const Time written_since = shared ? rank.block.began : 1;
  const Time horizon = shared ? rank.block.began : rank.launch.began;
  // A struct may be read with its padding, so one written byte is enough. The others hold garbage.
  bool written = region.all_written;
  for (Cell& cell : region.cells_of(at, bytes)) {
    const bool cell_written = region.all_written || cell.store.time() >= written_since;
    written |= cell_written;
    const AccessMode stored = cell.store.mode();
    if (kUse == Use::store && mode != AccessMode::atomic) {
      const bool plain = mode == AccessMode::plain;
      if ((plain || stored != AccessMode::atomic) && !is_ordered(rank, horizon, cell.store, false))
        defer_store(rank, region, at, bytes, now, cell.store, true, true);
      for (const Access other : cell.others) {
        if ((plain || other.mode() == AccessMode::plain) && !is_ordered(rank, horizon, other, true))
          defer_store(rank, region, at, bytes, now, other, false, cell_written);
      }
    } else {
      if ((stored == AccessMode::plain || (mode == AccessMode::plain && stored == AccessMode::as_volatile)) &&
          !is_ordered(rank, horizon, cell.store, false)) {
        report_race(region, at, now, kUse, cell.store, Use::store);
      }
      for (const Access other : cell.others) {
        const bool clash = (mode == AccessMode::plain && other.mode() == AccessMode::counting) ||
                           (mode == AccessMode::counting && other.mode() == AccessMode::plain);
        if (clash && !is_ordered(rank, horizon, other, mode == AccessMode::counting))
          report_race(region, at, now, kUse, other, Use::load);
      }
    }
    if (kUse == Use::store) {
      cell.store = now;
    } else {
      cell.others[is_ordered(rank, horizon, cell.others[0], false) ? 0 : 1] = now;
    }
  }
  if (kUse != Use::store && !written) note_uninitialised(rank, region, at, kUse, now);
}

template <Use kUse>
[[gnu::always_inline]] inline void check_device(Rank& rank, uintptr_t at, size_t bytes, AccessMode mode,
                                                const void* caller) {
  if (at - reinterpret_cast<uintptr_t>(rank.launch.arguments) < rank.launch.argument_bytes) return;
  if (followed != nullptr) log_access(rank, at, caller);
  if (rank.hidden.at != 0) reveal(rank);
  Region* region = rank.memory.find(at, bytes);
  if (region != nullptr && ((kUse == Use::load && region->read_only) || region->space == Space::unchecked))
    return;
  const Place place = rank.module.place_of(static_cast<const char*>(caller) - 1);
  if (region == nullptr) return check_stray(rank, at, bytes, kUse, mode, place);
  if (kUse != Use::load) {
    if (region->read_only) report_read_only(rank, *region, at, kUse, mode, place);
    // Not at a load: the hook of a struct's load may come between the hook of its store and the store.
    if (rank.pending.region != nullptr) settle(rank);
    if (rank.watch.on) rank.watch.overwritten.emplace_back(at, bytes);
  }
  // A check takes about as long as a step.
  --fuel;
  check_cells<kUse>(rank, *region, at, bytes, mode, place);
  if (rank.launch.replaced.empty()) return;
  if (kUse != Use::load) {
    rank.launch.replaced.erase(at);
  } else if (mode == AccessMode::plain) {
    show_older_value(rank, at, bytes);
  }
}

/// Nearly all accesses are plain, so those have a copy that knows it.
template <Use kUse, bool kPlain>
[[gnu::noinline]] void check_device_apart(Rank& rank, uintptr_t at, size_t bytes, AccessMode mode,
                                          const void* caller) {
  check_device<kUse>(rank, at, bytes, kPlain ? AccessMode::plain : mode, caller);
}

template <Use kUse>
[[gnu::always_inline]] inline void check(const volatile void* data, size_t bytes, AccessMode mode,
                                         const void* caller) {
  Rank* rank = current;
  const auto at = reinterpret_cast<uintptr_t>(data);
  if (rank == nullptr || bytes == 0) return;
  if (rank->thread != nullptr) {
    if (at - rank->thread->stack < kStackBytes) return;
    (mode == AccessMode::plain ? check_device_apart<kUse, true>
                               : check_device_apart<kUse, false>)(*rank, at, bytes, mode, caller);
  } else {
    check_host(*rank, at, bytes, kUse, caller);
  }
}

void acquire(Rank& rank, uintptr_t at) {
  const auto found = rank.launch.released.find(at);
  if (found == rank.launch.released.end()) return;
  const Release& latest = found->second;
  Ordering& ordering = rank.thread->ordering;
  ordering.acquired = std::max(ordering.acquired, latest.fenced);
  if (latest.fenced_in_block < rank.block.began) return;
  ordering.acquired = std::max(ordering.acquired, latest.passed_on);
  ordering.acquired_in_block = std::max(ordering.acquired_in_block, latest.fenced_in_block);
}

void release(Rank& rank, uintptr_t at) {
  const Ordering& ordering = rank.thread->ordering;
  if (ordering.fenced == 0 && ordering.fenced_in_block == 0) return;
  const unsigned id = rank.thread->id;
  Published& published = rank.launch.published[rank.block.began];
  published.block = rank.block.last_barrier;
  published.warps[id / kLanes] = rank.block.warps[id / kLanes].last_meeting;
  published.threads[id] = std::max(ordering.fenced, ordering.fenced_in_block);
  Release& latest = rank.launch.released[at];
  latest.fenced = std::max(latest.fenced, ordering.fenced);
  if (ordering.fenced_in_block == 0) return;
  latest.fenced_in_block = std::max(latest.fenced_in_block, ordering.fenced_in_block);
  // This thread has just acquired what the others of its block passed on here.
  latest.passed_on = ordering.acquired;
}

/// Atomic and volatile accesses are where threads may be interleaved, and where fences take effect.
template <Use kUse>
void check_synchronising(const volatile void* data, size_t bytes, AccessMode mode, const void* caller) {
  Rank* rank = current;
  const auto at = reinterpret_cast<uintptr_t>(data);
  if (rank != nullptr && rank->thread != nullptr && at - rank->thread->stack >= kStackBytes) {
    if (rank->jostle > 0 && rank->rng.below(256) < rank->jostle) yield(*rank);
    if (!rank->launch.released.empty()) acquire(*rank, at);
    if (kUse != Use::load) release(*rank, at);
  }
  check<kUse>(data, bytes, mode, caller);
}

[[noreturn]] void report_misaligned(const volatile void* data, size_t alignment, const void* caller) {
  Rank& rank = *current;
  const auto at = reinterpret_cast<uintptr_t>(data);
  const Region* region = rank.memory.find(at, 1);
  fail(FaultKind::bad_access,
       thread_text(*rank.thread) + " uses " + (region != nullptr ? address_text(*region, at) : "an address") +
           " as a type that must be aligned to " + std::to_string(alignment) + " bytes, at " +
           place_text(rank.module.place_of(static_cast<const char*>(caller) - 1)));
}

}  // namespace

void settle(Rank& rank) {
  if (rank.hidden.at != 0) reveal(rank);
  const PendingStore& store = rank.pending;
  const Region* region = std::exchange(rank.pending.region, nullptr);
  if (region == nullptr || store.before.is_unchanged()) return;
  report_race(*region, store.before.at, store.access, Use::store, store.earlier,
              store.earlier_is_store ? Use::store : Use::load);
}

uint64_t begin_atomic(const volatile void* at, int bytes, Atomic kind) {
  Rank& rank = this_rank();
  const void* caller = __builtin_return_address(0);
  if (rank.thread == nullptr) refuse_on_host("a device atomic", SPMDCHECK_CALLER(rank));
  if (reinterpret_cast<uintptr_t>(at) % bytes != 0) report_misaligned(at, bytes, caller);
  if (kind == Atomic::replaces) {
    check_synchronising<Use::store>(at, bytes, AccessMode::atomic, caller);
  } else {
    check_synchronising<Use::update>(
        at, bytes, kind == Atomic::counts ? AccessMode::counting : AccessMode::atomic, caller);
  }
  rank.in_atomic = true;
  uint64_t old = 0;
  std::memcpy(&old, const_cast<const void*>(at), bytes);
  const auto address = reinterpret_cast<uintptr_t>(at);
  if (kind != Atomic::counts && rank.memory.in_arena(address))
    rank.launch.replaced[address] = {old, static_cast<size_t>(bytes), rank.clock};
  return old;
}

void end_atomic(const volatile void* at, int bytes, uint64_t value) {
  current->in_atomic = false;
  std::memcpy(const_cast<void*>(at), &value, bytes);
}

void fence() {
  Rank& rank = this_rank();
  if (rank.thread != nullptr) rank.thread->ordering.fenced = tick(rank);
}

void fence_block() {
  Rank& rank = this_rank();
  if (rank.thread != nullptr) rank.thread->ordering.fenced_in_block = tick(rank);
}

extern "C" {

#define SPMDCHECK_HOOK(name, check, use, bytes, mode) \
  void name(const void* at) { check<Use::use>(at, bytes, AccessMode::mode, __builtin_return_address(0)); }
#define SPMDCHECK_HOOKS(bytes)                                                               \
  SPMDCHECK_HOOK(__tsan_read##bytes, check, load, bytes, plain)                              \
  SPMDCHECK_HOOK(__tsan_write##bytes, check, store, bytes, plain)                            \
  SPMDCHECK_HOOK(__tsan_unaligned_read##bytes, check, load, bytes, plain)                    \
  SPMDCHECK_HOOK(__tsan_unaligned_write##bytes, check, store, bytes, plain)                  \
  SPMDCHECK_HOOK(__tsan_volatile_read##bytes, check_synchronising, load, bytes, as_volatile) \
  SPMDCHECK_HOOK(__tsan_volatile_write##bytes, check_synchronising, store, bytes, as_volatile)
SPMDCHECK_HOOKS(1)
SPMDCHECK_HOOKS(2)
SPMDCHECK_HOOKS(4)
SPMDCHECK_HOOKS(8)
SPMDCHECK_HOOKS(16)

void __tsan_read_range(const void* at, size_t bytes) {
  check<Use::load>(at, bytes, AccessMode::plain, __builtin_return_address(0));
}
void __tsan_write_range(const void* at, size_t bytes) {
  check<Use::store>(at, bytes, AccessMode::plain, __builtin_return_address(0));
}

void* __wrap_memmove(void* to, const void* from, size_t bytes) {
  check<Use::load>(from, bytes, AccessMode::plain, __builtin_return_address(0));
  check<Use::store>(to, bytes, AccessMode::plain, __builtin_return_address(0));
  return std::memmove(to, from, bytes);
}
[[gnu::alias("__wrap_memmove")]] void* __wrap_memcpy(void* to, const void* from, size_t bytes);
void* __wrap_memset(void* to, int value, size_t bytes) {
  check<Use::store>(to, bytes, AccessMode::plain, __builtin_return_address(0));
  return std::memset(to, value, bytes);
}

/// From -fsanitize=bounds, for arrays whose neighbours are valid memory: on the stack, or in a struct.
void __wrap___ubsan_handle_out_of_bounds(const void* /*site*/, uintptr_t index) {
  Rank& rank = this_rank();
  fail(FaultKind::bad_access, (rank.thread != nullptr ? thread_text(*rank.thread) : "host code") +
                                  " uses index " + std::to_string(static_cast<int>(index)) +
                                  ", which is outside its array, at " + place_text(SPMDCHECK_CALLER(rank)));
}

struct TypeMismatch {
  const char* file;
  uint32_t line;
  uint32_t column;
  const void* type;
  unsigned char log_alignment;
};

/// From -fsanitize=alignment, since the hooks may see a vector load as several narrow ones.
void __wrap___ubsan_handle_type_mismatch_v1(const TypeMismatch* site, const void* at) {
  if (current == nullptr || current->thread == nullptr) return;
  report_misaligned(at, size_t{1} << site->log_alignment, __builtin_return_address(0));
}

}  // extern "C"

}  // namespace spmdcheck::emulator
