// A device's memory, and what is known about each part of it.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace spmdcheck::emulator {

/// An offset into the kernel's module. 0 is nowhere.
using Place = uint32_t;

/// Advances at each launch, block, barrier, warp operation and fence. Memory that the host wrote has time 1.
using Time = uint32_t;
inline constexpr Time kLatestTime = (1U << 28) - 1;

enum class AccessMode : uint8_t { plain, as_volatile, atomic, counting };

/// Who touched something, when, how and from where. All zeros is never.
class Access {
 public:
  Access() = default;
  Access(Time time, unsigned thread, AccessMode mode, Place place)
      : bits_(uint64_t{time} << 36 | uint64_t{thread} << 26 | uint64_t(mode) << 24 | (place & 0xffffff)) {}

  Time time() const { return bits_ >> 36; }
  unsigned thread() const { return bits_ >> 26 & 1023; }
  AccessMode mode() const { return static_cast<AccessMode>(bits_ >> 24 & 3); }
  Place place() const { return bits_ & 0xffffff; }

 private:
  uint64_t bits_;
};

/// The last store, and two accesses of other kinds: the oldest that is not yet ordered, and the latest.
struct Cell {
  Access store;
  std::array<Access, 2> others;
};

enum class Space : uint8_t {
  global,
  managed,   ///< the host may use it too
  variable,  ///< a `__device__` variable, or one of the host's
  shared,
  unchecked,  ///< the compiler's own counters
};

class Region {
 public:
  bool holds(uintptr_t at, size_t bytes) const { return at - begin < size && bytes <= size - (at - begin); }

  /// A cell is as wide as the narrowest access so far, so that neighbours never seem to race.
  std::span<Cell> cells_of(uintptr_t at, size_t bytes) {
    const size_t offset = at - begin;
    if (!cells_ || ((offset | bytes) & ((size_t{1} << shift_) - 1)) != 0) refine(offset | bytes);
    return {cells_.get() + (offset >> shift_), bytes >> shift_};
  }
  void forget_accesses() { cells_.reset(); }
  bool was_accessed() const { return cells_ != nullptr; }

  /// The first byte of these that nothing has written, or their end.
  uintptr_t first_unwritten(uintptr_t at, size_t bytes) const;
  void mark_written(uintptr_t at, size_t bytes);

  uintptr_t begin = 0;
  size_t size = 0;
  Space space = Space::global;
  bool read_only = false;
  bool all_written = false;
  bool freed = false;
  /// Kept for shared memory alone.
  Time last_store = 0;
  /// A name comes with the size of an element. Other allocations are known by where they were made.
  std::string name;
  size_t element = 1;
  Place allocated_at = 0;

 private:
  struct Free {
    void operator()(Cell* cells) const { std::free(cells); }
  };
  void refine(size_t alignment);

  std::unique_ptr<Cell, Free> cells_;
  int shift_ = 0;
};

/// Some bytes of a region; or of host memory, if it is null.
struct Range {
  Region* region;
  uintptr_t at;

  std::byte* data() const { return reinterpret_cast<std::byte*>(at); }  // NOLINT(performance-no-int-to-ptr)
  Range operator+(size_t bytes) const { return {region, at + bytes}; }
};

/// Marks each byte of `to` as written if it is so in all of `from`.
void inherit_written(Range to, std::span<const Range> from, size_t bytes);

/// Allocations lie far apart in an address range of their own, and all other memory is out of bounds.
class Memory {
 public:
  Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  /// Null if there is no room.
  Region* allocate(size_t bytes);
  void release(Region& region);
  void release_all();
  bool in_arena(uintptr_t at) const { return at - arena_ < arena_size_; }

  /// For memory of the module's.
  Region& add(uintptr_t begin, size_t size, Space space, std::string name);
  void remove_module_regions();

  /// The live region that holds these bytes, or null.
  Region* find(uintptr_t at, size_t bytes) {
    Region*& cached = cache_[(at >> 12 ^ at >> 22) % cache_.size()];
    if (cached == nullptr || !cached->holds(at, bytes)) cached = search(at, bytes);
    return cached;
  }
  /// Live or freed; null if none is near.
  Region* nearest(uintptr_t at);

  std::map<uintptr_t, Region>& regions() { return regions_; }

 private:
  Region* search(uintptr_t at, size_t bytes);
  void recycle_oldest();

  uintptr_t arena_ = 0;
  size_t arena_size_ = 0;
  size_t arena_used_ = 0;
  std::map<uintptr_t, Region> regions_;
  std::array<Region*, 256> cache_{};
  /// Freed memory waits here, so that a late use of it is seen.
  std::deque<uintptr_t> quarantine_;
  /// By the log of their size.
  std::array<std::vector<uintptr_t>, 64> free_slots_;
};

}  // namespace spmdcheck::emulator
