// The words of the emulator's findings.
#include <algorithm>
#include <cstdio>

#include "rank.h"
#include "spmdcheck/kernels/backend/memory_limit.h"

namespace spmdcheck::emulator {
namespace {

uint3 index_of(unsigned id) {
  return {id % blockDim.x, id / blockDim.x % blockDim.y, id / blockDim.x / blockDim.y};
}

std::string in_block(uint3 thread, uint3 block) {
  return "thread " + index_text(thread, blockDim) + " of block " + index_text(block, gridDim);
}

std::string region_text(const Region& region) {
  return region.name.empty() ? "the memory allocated at " + place_text(region.allocated_at) : region.name;
}

}  // namespace

void refuse_thread() {
  std::fputs("the emulator cannot run CUDA calls on a thread that the kernel's file started", stderr);
  std::_Exit(detail::kUnsupportedStatus);
}

void refuse_on_host(const char* what, Place place) {
  fail(FaultKind::unsupported, place_text(place) + ": the emulator cannot run " + what +
                                   " in host code, where it defines __CUDA_ARCH__ too");
}

void fail(FaultKind kind, const std::string& message) { fail({kind, message}); }

void fail(const Fault& fault) {
  Rank& rank = this_rank();
  // Whatever follows a read of garbage is put down to that read.
  const bool is_consequence = rank.uninitialised_read && fault.kind != FaultKind::data_race;
  rank.report.fault = is_consequence ? rank.uninitialised_read : fault;
  if (Thread* thread = std::exchange(rank.thread, nullptr))
    boost::context::detail::jump_fcontext(rank.scheduler, static_cast<void*>(&thread->context));
  // Hooks are compiled as calls that cannot throw, so this cannot be an exception.
  std::longjmp(rank.way_out, 1);
}

void fail_for_memory() {
  this_rank().uninitialised_read = {};
  fail(FaultKind::broken, detail::out_of_memory_text());
}

Fault fault_at(const Region& region, uintptr_t at, FaultKind kind, std::string message) {
  return {kind, std::move(message), region.name,
          static_cast<int64_t>((at - region.begin) / std::max<size_t>(region.element, 1))};
}

void hint(const std::string& text, bool is_routine) {
  constexpr size_t kMostHints = 6;
  std::vector<detail::Hint>& hints = current->report.hints;
  if (hints.size() < kMostHints && std::ranges::count(hints, text, &detail::Hint::text) == 0)
    hints.push_back({text, is_routine});
}

std::string place_text(Place place) {
  std::array<char, 16> hex{};
  std::snprintf(hex.data(), hex.size(), "%c%x%c", detail::kPlaceBegins, place, detail::kPlaceEnds);
  return hex.data();
}

std::string index_text(uint3 index, dim3 size) {
  if (size.y == 1 && size.z == 1) return std::to_string(index.x);
  return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) +
         (size.z == 1 ? "" : ", " + std::to_string(index.z)) + ")";
}

std::string thread_text(const Thread& thread) { return in_block(thread.index, blockIdx); }

std::string thread_text(Access access) {
  const auto& blocks = current->launch.blocks;
  const auto after = std::partition_point(blocks.begin(), blocks.end(),
                                          [&](const auto& block) { return block.first <= access.time(); });
  return in_block(index_of(access.thread()), std::prev(after)->second);
}

std::string threads_text(const std::vector<unsigned>& ids) {
  constexpr int kMostRuns = 4;
  std::string text = ids.size() == 1 ? "thread " : "threads ";
  for (size_t i = 0, runs = 0; i < ids.size(); ++i) {
    if (runs++ == kMostRuns) return text + " and " + std::to_string(ids.size() - i) + " more";
    const size_t first = i;
    while (i + 1 < ids.size() && ids[i + 1] == ids[i] + 1) ++i;
    text += (first > 0 ? ", " : "") + index_text(index_of(ids[first]), blockDim);
    if (i > first) text += " to " + index_text(index_of(ids[i]), blockDim);
  }
  return text;
}

std::string address_text(const Region& region, uintptr_t at) {
  const auto offset = static_cast<int64_t>(at - region.begin);
  const auto element = static_cast<int64_t>(region.element);
  if (element > 1 && offset % element == 0)
    return "element " + std::to_string(offset / element) + " of " + region.name;
  return "byte " + std::to_string(offset) + " of " + region_text(region);
}

std::string trespass_text(uintptr_t at, size_t bytes) {
  const Region* region = current->memory.nearest(at);
  if (region == nullptr) {
    return at < 4096 ? "through a null pointer" : "memory that is not the device's, or is far out of bounds";
  }
  if (region->freed) return address_text(*region, at) + ", which was freed";
  const std::string size = region->element > 1 ? std::to_string(region->size / region->element)
                                               : std::to_string(region->size) + " bytes";
  const std::string extent = bytes > region->element ? std::to_string(bytes) + " bytes from " : "";
  return extent + address_text(*region, at) + ", which has " + size;
}

}  // namespace spmdcheck::emulator
