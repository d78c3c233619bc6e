#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "rank.h"
#include "spmdcheck/kernels/backend/memory_limit.h"

namespace spmdcheck::emulator {
namespace {

constexpr size_t kGap = size_t{4} << 20;
constexpr size_t kLargestArena = size_t{64} << 30;
constexpr size_t kSmallestArena = 32 * kGap;
constexpr size_t kMostQuarantined = 32;
/// Past this, an allocation is left as untouched zeros, and its pages are given back when it is freed.
constexpr size_t kLarge = size_t{16} << 20;

int size_class(size_t bytes) { return 64 - std::countl_zero(std::max<size_t>(bytes, 1 << 16) - 1); }

std::byte* pointer(uintptr_t at) { return Range{nullptr, at}.data(); }

}  // namespace

void Region::refine(size_t alignment) {
  const int shift = std::min(std::countr_zero(alignment | 16), cells_ ? shift_ : 4);
  const size_t count = (size >> shift) + 1;
  std::unique_ptr<Cell, Free> finer(static_cast<Cell*>(std::calloc(count, sizeof(Cell))));
  if (!finer) fail_for_memory();
  for (size_t i = 0; cells_ && i < count; ++i) finer.get()[i] = cells_.get()[i >> (shift_ - shift)];
  cells_ = std::move(finer);
  shift_ = shift;
}

uintptr_t Region::first_unwritten(uintptr_t at, size_t bytes) const {
  const uintptr_t end = at + bytes;
  if (all_written) return end;
  while (cells_ && at < end && cells_.get()[(at - begin) >> shift_].store.time() != 0) {
    at = begin + ((((at - begin) >> shift_) + 1) << shift_);
  }
  return std::min(at, end);
}

void Region::mark_written(uintptr_t at, size_t bytes) {
  all_written |= bytes == size;
  if (all_written || bytes == 0) return;
  for (Cell& cell : cells_of(at, bytes)) cell.store = {1, 0, AccessMode::plain, 0};
}

void inherit_written(Range to, std::span<const Range> from, size_t bytes) {
  for (size_t done = 0; to.region != nullptr && done < bytes;) {
    size_t run = bytes - done;
    for (const Range& source : from) {
      const uintptr_t at = source.at + done;
      if (source.region != nullptr) run = source.region->first_unwritten(at, run) - at;
    }
    to.region->mark_written(to.at + done, run);
    done += run + 1;
  }
}

Memory::Memory() {
  // Each rank has an arena, so none may take much of a limited address space.
  const size_t share = std::max<size_t>(std::bit_floor(detail::limit_on(RLIMIT_AS) / 16), kSmallestArena);
  for (arena_size_ = std::min(kLargestArena, share); arena_size_ >= kSmallestArena; arena_size_ /= 2) {
    // It counts as data only where `allocate` has made it writable.
    void* arena = mmap(nullptr, arena_size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED) continue;
    arena_ = reinterpret_cast<uintptr_t>(arena);
    madvise(arena, arena_size_, MADV_NOHUGEPAGE);
    return;
  }
  throw std::runtime_error(detail::out_of_memory_text());
}

Memory::~Memory() { munmap(pointer(arena_), arena_size_); }

Region* Memory::allocate(size_t bytes) {
  if (bytes > arena_size_) return nullptr;
  std::vector<uintptr_t>& slots = free_slots_[size_class(bytes)];
  if (slots.empty()) {
    // The odd 256 bytes keep it from being better aligned than cudaMalloc promises.
    const size_t start = arena_used_ + kGap + 256;
    const size_t end = arena_used_ + kGap + (size_t{1} << size_class(bytes)) + 4096;
    if (end + kGap > arena_size_) return nullptr;
    const size_t page = (arena_used_ + kGap) & -static_cast<size_t>(getpagesize());
    if (mprotect(pointer(arena_ + page), end - page, PROT_READ | PROT_WRITE) != 0) return nullptr;
    slots.push_back(arena_ + start);
    arena_used_ = end;
  }
  Region& region = regions_[slots.back()];
  region.begin = slots.back();
  region.size = bytes;
  slots.pop_back();
  if (bytes <= kLarge) std::memset(pointer(region.begin), detail::kPoison, bytes);
  return &region;
}

void Memory::release(Region& region) {
  region.freed = true;
  region.forget_accesses();
  if (region.size > kLarge)
    madvise(pointer(region.begin & ~uintptr_t{4095}), region.size + 4096, MADV_DONTNEED);
  std::replace(cache_.begin(), cache_.end(), &region, static_cast<Region*>(nullptr));
  quarantine_.push_back(region.begin);
  if (quarantine_.size() > kMostQuarantined) recycle_oldest();
}

void Memory::recycle_oldest() {
  const auto oldest = regions_.find(quarantine_.front());
  free_slots_[size_class(oldest->second.size)].push_back(oldest->first);
  regions_.erase(oldest);
  quarantine_.pop_front();
}

void Memory::release_all() {
  for (auto at = regions_.lower_bound(arena_); at != regions_.end() && in_arena(at->first);) {
    const uintptr_t begin = at->first;
    if (!at->second.freed) release(at->second);
    at = regions_.upper_bound(begin);
  }
  while (!quarantine_.empty()) recycle_oldest();
}

Region& Memory::add(uintptr_t begin, size_t size, Space space, std::string name) {
  Region& region = regions_[begin];
  region.begin = begin;
  region.size = size;
  region.space = space;
  region.all_written = space != Space::shared;
  region.name = std::move(name);
  return region;
}

void Memory::remove_module_regions() {
  std::erase_if(regions_, [&](const auto& entry) { return !in_arena(entry.first); });
  cache_.fill(nullptr);
}

Region* Memory::search(uintptr_t at, size_t bytes) {
  const auto after = regions_.upper_bound(at);
  if (after == regions_.begin()) return nullptr;
  Region& region = std::prev(after)->second;
  return region.holds(at, bytes) && !region.freed ? &region : nullptr;
}

Region* Memory::nearest(uintptr_t at) {
  Region* nearest = nullptr;
  size_t least = kGap;
  for (auto& [begin, region] : regions_) {
    const size_t distance = at < begin ? begin - at : at - std::min(at, begin + region.size);
    if (distance >= least || region.space == Space::unchecked) continue;
    least = distance;
    nearest = &region;
  }
  return nearest;
}

}  // namespace spmdcheck::emulator
