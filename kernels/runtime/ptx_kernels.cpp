// Launches for a caller that has only PTX. Each starts with a fresh device, and copies of the caller's
// buffers.
#include <algorithm>
#include <cstring>

#include "spmdcheck/kernels/runtime/api.h"

namespace spmdcheck::emulator {
namespace {

using detail::PtxBuffer;
using detail::PtxLaunch;

/// An offset that wraps at 32 bits lands in no other buffer.
constexpr uint64_t kSlotsPerBuffer = 64;

uint64_t slot_of(size_t buffer) { return kSlotsPerBuffer * (buffer + 2); }

void mark_all_but_garbage(Region& region, std::byte garbage) {
  const auto is_garbage = [&](size_t at) {
    return std::all_of(&region.data[at], &region.data[at + region.element],
                       [&](std::byte byte) { return byte == garbage; });
  };
  for (size_t at = 0, begin = 0; at <= region.size; at += region.element) {
    if (at + region.element <= region.size && !is_garbage(at)) continue;
    region.mark_written(region.begin + begin, at - begin);
    begin = at + region.element;
  }
}

Region& place(Rank& rank, const PtxLaunch& launch, size_t number) {
  const PtxBuffer& buffer = launch.buffers[number];
  Region* region = rank.memory.place(slot_of(number), buffer.size, !launch.is_sampled);
  if (region == nullptr) fail_for_memory();
  region->name = buffer.name;
  region->element = buffer.element;
  if (!buffer.pattern.empty()) {
    for (size_t at = 0; at < 2 * Region::kPatternBytes; ++at)
      region->data[at] = buffer.pattern[at % buffer.pattern.size()];
    region->read_only = "constant";
  }
  if (launch.is_sampled) return *region;
  std::copy_n(buffer.data, buffer.size, region->data.get());
  region->all_written = !buffer.may_hold_garbage;
  if (buffer.may_hold_garbage) mark_all_but_garbage(*region, std::byte{launch.garbage});
  return *region;
}

void run_on_copies(Rank& rank, const PtxLaunch& launch) {
  const Function* kernel = rank.program->kernel(0, launch.kernel);
  if (kernel == nullptr) fail(FaultKind::unsupported, "the PTX has no kernel named " + launch.kernel);
  std::vector<Region*> regions(launch.buffers.size());
  for (size_t number = 0; number < regions.size(); ++number) regions[number] = &place(rank, launch, number);
  std::vector<uint64_t> values = launch.arguments;
  values.resize(kernel->parameters.size());
  std::vector<void*> arguments(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (kernel->parameters[i].bytes > sizeof(uint64_t))
      fail(FaultKind::unsupported, launch.site + ": the emulator cannot pass a struct to " + launch.kernel);
    arguments[i] = &values[i];
  }
  rank.shared_bytes_allowed[kernel] = kMostSharedBytes;
  const Dim3 grid{launch.grid[0], launch.grid[1], launch.grid[2]};
  launch_kernel(*kernel, *kernel, {grid, {launch.threads}, launch.shared_bytes, nullptr}, arguments.data(),
                false, launch.site);
  for (size_t number = 0; number < regions.size() && !launch.is_sampled; ++number)
    std::copy_n(regions[number]->data.get(), regions[number]->size, launch.buffers[number].data);
}

class Kernels final : public detail::PtxKernels {
 public:
  size_t load(const std::string& ptx, const std::string& library) override {
    try {
      loaded_.emplace_back(detail::EmulatedImage{"", {ptx}, {}, {}, library});
    } catch (const ptx::SyntaxError& error) {
      throw detail::FaultError(FaultKind::unsupported, error.what());
    }
    return loaded_.size() - 1;
  }

  uint64_t address_of(size_t buffer) const override {
    if (slot_of(buffer + 1) > kSlots) throw std::length_error("a launch has too many tensors");
    return address_of_slot(slot_of(buffer));
  }

  detail::PtxReport run(size_t module, const PtxLaunch& launch) override {
    Rank& rank = loaded_.at(module).rank;
    detail::RankSetup setup{{.is_sampled = launch.is_sampled}, 0, launch.schedule, launch.most_steps};
    for (const PtxBuffer& buffer : launch.buffers)
      setup.elements = std::max(setup.elements, static_cast<int64_t>(buffer.size / buffer.element));
    rank.begin_case(setup);
    rank.triton = {launch.reverses_warps, launch.reverses_blocks};
    rank.rng = Rng(launch.schedule);
    current = &rank;
    start_watchdog(rank);
    if (sigsetjmp(rank.way_out, 0) == 0) run_on_copies(rank, launch);
    rank.end_case();
    current = nullptr;
    return {std::move(rank.report), std::move(rank.triton.value_or(TritonState{}).suspicions)};
  }

 private:
  struct Loaded {
    explicit Loaded(detail::EmulatedImage image) : module(std::move(image)) {}

    Module module;
    Rank rank{module};
  };

  std::deque<Loaded> loaded_;
};

}  // namespace

SPMDCHECK_API detail::PtxKernels* spmdcheck_ptx_kernels() { return new Kernels; }

}  // namespace spmdcheck::emulator
