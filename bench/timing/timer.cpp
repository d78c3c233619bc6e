#include "spmdcheck/bench/timing/timer.h"

#include <atomic>
#include <barrier>
#include <chrono>
#include <cstring>
#include <thread>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/kernels/backend/image.h"
#include "spmdcheck/kernels/cpu/cpu.h"

namespace spmdcheck::detail {
namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Function>
Function* entry_of(std::string_view module, const char* symbol) {
  return symbol_in<Function>(open_library(path_of_image(module_image(module, bench_resources()))), symbol);
}

std::unique_ptr<StreamClock> gpu_clock(Device& device) {
  static auto* const make = entry_of<MakeClock>("gpu_clock", "spmdcheck_gpu_clock");
  return std::unique_ptr<StreamClock>(make(device.stream()));
}

/// The seconds since the clock's start, once the stream is done.
double stop(StreamClock& clock, Device& device) {
  clock.stop();
  device.finish();
  return clock.seconds();
}

const CpuControls& controls_of(Device& device) {
  return *static_cast<CpuControls*>(device.symbol(kCpuControls));
}

/// Not on the kernels' threads: the copy rate must not fall when they get slower.
void copy_on_threads(std::byte* to, const std::byte* from, int64_t bytes, int threads) {
  const auto copy = [=](int part) {
    const int64_t begin = bytes * part / threads;
    std::memcpy(to + begin, from + begin, bytes * (part + 1) / threads - begin);
  };
  std::vector<std::jthread> others;
  for (int part = 1; part < threads; ++part) others.emplace_back(copy, part);
  copy(0);
}

/// Hands out again what was released, as a framework's allocator does. So a sharded form is not timed
/// filling its buffers with poison.
class PooledDevice final : public Device {
 public:
  explicit PooledDevice(Device& device) : device_(device) {}
  PooledDevice(const PooledDevice&) = delete;
  PooledDevice& operator=(const PooledDevice&) = delete;
  ~PooledDevice() override {
    for (const Block& block : blocks_) device_.release(block.data);
  }

  void* allocate(size_t bytes) override {
    auto found = std::ranges::find_if(
        blocks_, [&](const Block& block) { return !block.in_use && block.bytes == bytes; });
    Block& block =
        found != blocks_.end() ? *found : blocks_.emplace_back(Block{device_.allocate(bytes), bytes});
    block.in_use = true;
    peak_ = std::max(peak_, held_ += static_cast<int64_t>(bytes));
    return block.data;
  }
  void release(void* data) noexcept override {
    for (Block& block : blocks_) {
      if (block.data != data) continue;
      block.in_use = false;
      held_ -= static_cast<int64_t>(block.bytes);
    }
  }
  void upload(void* to, const void* from, size_t bytes) override { device_.upload(to, from, bytes); }
  void download(void* to, const void* from, size_t bytes) override { device_.download(to, from, bytes); }
  CUstream_st* stream() override { return device_.stream(); }
  void finish() override { device_.finish(); }
  void* symbol(const char* name) override { return device_.symbol(name); }

  /// The most that was ever held, beyond what is held now.
  int64_t peak_above_now() const { return peak_ - held_; }

 private:
  struct Block {
    void* data;
    size_t bytes;
    bool in_use = false;
  };

  Device& device_;
  std::vector<Block> blocks_;
  int64_t held_ = 0;
  int64_t peak_ = 0;
};

/// Rank 0 runs the stopwatch, and the others make a call whenever it does.
class RankThreads {
 public:
  /// When a rank's call began and ended, on a clock that all ranks share or that starts at 0.
  struct Span {
    double begin = 0;
    double end = 0;
  };
  struct Step {
    /// No rank calls until all have prepared. It is told whether the call is the last, which is not timed.
    std::function<void(bool)> prepare;
    std::function<Span()> call;
  };

  explicit RankThreads(int ranks) : gate_(ranks), spans_(ranks) {}

  Samples lead(const Step& step, double seconds) {
    Samples samples = measure(
        [&](int64_t count) {
          double total = 0;
          for (int64_t i = 0; i < count; ++i) {
            if (!take_step(0, step)) throw Abandoned();
            Span all = spans_[0];
            for (const Span& span : spans_)
              all = {std::min(all.begin, span.begin), std::max(all.end, span.end)};
            total += all.end - all.begin;
          }
          return total;
        },
        seconds);
    is_last_ = true;
    take_step(0, step);
    return samples;
  }

  void follow(int rank, const Step& step) {
    while (take_step(rank, step)) {
    }
  }

  /// Each rank must, however it ends. The first to leave stops the rest.
  void leave() {
    stopped_ = true;
    gate_.arrive_and_drop();
  }

  struct Abandoned {};

 private:
  bool take_step(int rank, const Step& step) {
    if (!meet()) return false;
    step.prepare(is_last_);
    if (!meet()) return false;
    spans_[rank] = step.call();
    return meet();
  }

  bool meet() {
    if (spans_.size() > 1) gate_.arrive_and_wait();
    return !stopped_;
  }

  std::barrier<> gate_;
  std::vector<Span> spans_;
  std::atomic<bool> stopped_ = false;
  bool is_last_ = false;
};

struct Failed {
  Fault fault;
};

}  // namespace

void require_stopwatch(Backend backend) {
  if (bench_resource("stopwatch").empty() ||
      (backend == Backend::cuda && bench_resource("gpu_clock").empty()))
    throw std::runtime_error("this spmdcheck was built without Google Benchmark (libbenchmark-dev)");
}

Samples measure(const Batch& batch, double seconds) {
  static auto* const entry = entry_of<Measure>("stopwatch", "spmdcheck_measure");
  Samples samples;
  entry(batch, seconds, samples);
  if (samples.seconds.empty()) throw std::runtime_error("Google Benchmark took no samples");
  return samples;
}

Timer::Timer(Backend backend, Comm comm, std::string_view module, int threads)
    : backend_(backend), comm_(comm), threads_(threads), runner_(backend, comm, module) {
  if (backend != Backend::cpu) return;
  on_one_rank([&](Device& device) {
    controls_of(device).set_threads(threads);
    instruction_set_ = controls_of(device).instruction_set();
  });
}

void Timer::on_one_rank(const std::function<void(Device&)>& work) {
  Job job;
  job.mesh = {1};
  const std::vector<RankReply> replies =
      runner_.run_here(job, [&](Device& device, Communicator&, RankReply&) {
        work(device);
        return Fault{};
      });
  if (replies[0].report.fault) throw std::runtime_error(replies[0].report.fault.message);
}

Measured Timer::time(const Job& job, double seconds, bool gathers_first) {
  const int ranks = rank_count(job.mesh);
  RankThreads rank_threads(ranks);
  Measured measured;
  std::atomic<int64_t> scratch = 0;
  const auto take_part = [&](Device& own, Communicator& world, RankReply& reply) {
    std::shared_ptr<void> leaving(nullptr, [&](void* /*nothing*/) { rank_threads.leave(); });
    PooledDevice device(own);
    RankCall call(job, device, world, comm_ == Comm::nccl);
    call.place_outputs();
    const std::unique_ptr<StreamClock> clock = backend_ == Backend::cuda ? gpu_clock(device) : nullptr;
    const auto prepare = [&](bool is_last) {
      if (is_last) call.poison_outputs();
      reply.traffic.clear();
      if (clock) clock->empty_cache();
      // Ranks may share a GPU, where one's flush would run within another's call.
      if (clock && ranks > 1) device.finish();
    };
    const auto timed_call = [&] {
      if (clock) clock->start();
      const double begin = clock ? 0 : now();
      if (Fault fault = gathers_first ? call.launch_gathered() : call.launch())
        throw Failed{std::move(fault)};
      return RankThreads::Span{begin, clock ? stop(*clock, device) : now()};
    };
    const RankThreads::Step step{prepare, timed_call};
    const bool counts_scratch = backend_ == Backend::cpu && world.rank() == 0;
    if (counts_scratch) controls_of(device).take_peak_scratch();
    try {
      if (world.rank() == 0) measured.samples = rank_threads.lead(step, seconds);
      if (world.rank() > 0) rank_threads.follow(world.rank(), step);
    } catch (const Failed& failed) {
      return failed.fault;
    } catch (const RankThreads::Abandoned&) {
      return Fault{};
    }
    leaving.reset();
    scratch += device.peak_above_now() + (counts_scratch ? controls_of(device).take_peak_scratch() : 0);
    const Fault fault = call.collect(reply.outputs);
    return fault ? fault : call.check_inputs();
  };
  measured.reply.ranks = runner_.run_here(job, take_part);
  measured.fault = measured.reply.ranks[worst_rank(measured.reply.ranks)].report.fault;
  if (backend_ == Backend::cpu) measured.scratch_bytes = scratch;
  return measured;
}

double Timer::copy_rate() {
  constexpr int64_t kBytes = int64_t{512} << 20;
  std::vector<double> seconds;
  on_one_rank([&](Device& device) {
    const DeviceBuffer from(device, kBytes);
    const DeviceBuffer to(device, kBytes);
    const std::unique_ptr<StreamClock> clock = backend_ == Backend::cuda ? gpu_clock(device) : nullptr;
    const auto copy = [&] {
      if (clock) {
        clock->empty_cache();
        clock->start();
        clock->copy(to.data(), from.data(), kBytes);
        return stop(*clock, device);
      }
      const double begin = now();
      copy_on_threads(to.data(), from.data(), kBytes, threads_);
      return now() - begin;
    };
    const Batch batch = [&](int64_t count) {
      double total = 0;
      for (int64_t i = 0; i < count; ++i) total += copy();
      return total;
    };
    seconds = measure(batch, 0.2).seconds;
  });
  std::sort(seconds.begin(), seconds.end());
  return 2 * kBytes / seconds[seconds.size() / 2];
}

}  // namespace spmdcheck::detail
