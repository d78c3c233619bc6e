// The emulator, as the harness sees it.
#include <cstdio>
#include <cstring>

#include "rank.h"

namespace spmdcheck::emulator {
namespace {

using detail::Piece;

class EmulatedDevice final : public detail::Device {
 public:
  explicit EmulatedDevice(Rank& rank) : rank_(rank) {}

  /// Unlike cudaMalloc it gives an empty tensor an address, so that a use of one can be named.
  void* allocate(size_t bytes) override {
    Region* region = rank_.memory.allocate(bytes);
    if (region == nullptr) throw std::bad_alloc();
    region->name = "a buffer";
    return Range{region, region->begin}.data();
  }
  void release(void* data) noexcept override { rank_.memory.release(region_of(data)); }
  void upload(void* to, const void* from, size_t bytes) override {
    cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* to, const void* from, size_t bytes) override {
    cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost);
  }
  CUstream_st* stream() override { return nullptr; }
  void finish() override { require_no_group(); }
  void* symbol(const char* name) override { return rank_.module.symbol(name); }

  void label(const Piece& piece, bool is_input) override {
    Region& region = region_of(piece.data);
    region.name = piece.name;
    region.element = detail::width_of(piece.dtype);
    region.read_only = is_input;
  }

  int64_t first_unwritten(const Piece& piece) override {
    const Region& region = region_of(piece.data);
    const size_t offset = region.first_unwritten(region.begin, region.size) - region.begin;
    return offset == region.size ? -1 : static_cast<int64_t>(offset / region.element);
  }

 private:
  Region& region_of(void* data) {
    return rank_.memory.regions().find(reinterpret_cast<uintptr_t>(data))->second;
  }

  Rank& rank_;
};

void reset(Rank& rank, const detail::RankSetup& setup) {
  rank.setup = setup;
  rank.report = {};
  rank.rng = Rng(setup.schedule);
  rank.uninitialised_read = {};
  rank.pending.region = nullptr;
  rank.hidden = {};
  rank.watch.on = rank.in_atomic = rank.shuffled_from_nobody = false;
  rank.last_error = cudaSuccess;
  rank.shared_bytes_allowed = 0;
  rank.comms.clear();
  forget_loops(rank);
  // Old times are harmless, so the clock runs on from case to case until it is half spent.
  if (rank.clock > kLatestTime / 2) {
    rank.clock = 1;
    rank.block.warps = {};
  }
}

/// `fail` jumps back to here.
void run_guarded(Rank& rank, const std::function<void(detail::Device&)>& body) {
  if (setjmp(rank.way_out) != 0) return;
  // A jump out of the loader would leave its lock held.
  rank.report.spoiled = true;
  rank.module.refresh();
  rank.report.spoiled = false;
  // Whether it had to be loaded again must not show in the steps, or in where threads are switched.
  fuel = rank.fuel_given = 0;
  rank.report.steps = rank.block.steps_before = 0;
  if (rank.setup.traces) start_trace(rank);
  EmulatedDevice device(rank);
  body(device);
}

class Emulator final : public detail::Platform {
 public:
  explicit Emulator(std::string_view image) : image_(image) {}

  std::string name() override { return "emulator"; }
  int devices() override { return INT32_MAX; }
  bool keeps_communicators() override { return false; }

  void begin(int ranks) override {
    while (std::ssize(ranks_) < ranks) ranks_.push_back(std::make_unique<Rank>(image_));
    for (int seat = 0; seat < ranks; ++seat) {
      ranks_[seat]->seat = seat;
      ranks_[seat]->ranks = ranks;
    }
    open_network(ranks);
  }

  detail::RankReport run(const detail::RankSetup& setup,
                         const std::function<void(detail::Device&)>& body) override {
    // Under MPI a process has one rank, whatever its number.
    Rank& rank = *ranks_[ranks_[0]->ranks == 1 ? 0 : setup.rank];
    reset(rank, setup);
    current = &rank;
    try {
      run_guarded(rank, body);
    } catch (...) {
      leave(rank, true);
      throw;
    }
    leave(rank, static_cast<bool>(rank.report.fault));
    return std::move(rank.report);
  }

  void describe_crash(std::span<void* const> frames, std::span<char> text) override {
    if (current == nullptr) return;
    Place place = 0;
    // The first is where the signal came; the others are return addresses.
    for (size_t i = 0; i < frames.size() && place == 0; ++i)
      place = current->module.place_of(static_cast<const char*>(frames[i]) - (i > 0 ? 1 : 0));
    const std::string who = current->thread != nullptr ? thread_text(*current->thread) : "host code";
    std::snprintf(text.data(), text.size(), "%s%s%s", who.c_str(), place != 0 ? " at " : "",
                  place != 0 ? place_text(place).c_str() : "");
  }

 private:
  static void leave(Rank& rank, bool failed) {
    rank.stacks.reset();
    count_steps(rank);
    end_trace(rank);
    forget_loops(rank);
    forget_group();
    leave_network(failed);
    rank.memory.release_all();
    current = nullptr;
  }

  std::string image_;
  std::vector<std::unique_ptr<Rank>> ranks_;
};

}  // namespace

extern "C" detail::Platform* spmdcheck_platform(std::string_view module) { return new Emulator(module); }

}  // namespace spmdcheck::emulator
