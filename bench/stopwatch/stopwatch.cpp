// Google Benchmark repeats the batches. They time themselves, since ranks, GPUs and PyTorch each need a
// clock of their own.
#include "spmdcheck/bench/stopwatch/stopwatch.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <exception>

namespace spmdcheck::detail {
namespace {

constexpr int kRepetitions = 11;
/// For a call so slow that more would overrun the time.
constexpr int kFewestRepetitions = 5;

class Collector final : public benchmark::BenchmarkReporter {
 public:
  explicit Collector(Samples& samples) : samples_(samples) {}

  bool ReportContext(const Context& context) override {
    const benchmark::CPUInfo& cpu = context.cpu_info;
    std::string caches;
    for (const auto& cache : cpu.caches) {
      caches += (caches.empty() ? R"({"type": ")" : R"(, {"type": ")") + cache.type + R"(", "level": )" +
                std::to_string(cache.level) + R"(, "size": )" + std::to_string(cache.size) +
                R"(, "num_sharing": )" + std::to_string(cache.num_sharing) + "}";
    }
    samples_.host = {{"num_cpus", std::to_string(cpu.num_cpus)},
                     {"mhz_per_cpu", std::to_string(static_cast<int64_t>(cpu.cycles_per_second / 1e6))},
                     {"cpu_scaling_enabled", cpu.scaling == benchmark::CPUInfo::ENABLED ? "true" : "false"},
                     {"caches", "[" + caches + "]"}};
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration || run.real_accumulated_time <= 0) continue;
      samples_.seconds.push_back(run.real_accumulated_time / static_cast<double>(run.iterations));
      samples_.iterations += run.iterations;
    }
  }

 private:
  Samples& samples_;
};

/// The time that a call takes with all that surrounds it, such as emptying a cache.
double warm_up(const Batch& batch, double seconds) {
  using Steady = std::chrono::steady_clock;
  for (int64_t count = 1;; count *= 2) {
    const Steady::time_point start = Steady::now();
    batch(count);
    const double taken = std::chrono::duration<double>(Steady::now() - start).count();
    if (taken >= (count == 1 ? 4 : 1) * seconds) return taken / static_cast<double>(count);
  }
}

}  // namespace

extern "C" void spmdcheck_measure(const Batch& batch, double seconds, Samples& samples) {
  const double each = warm_up(batch, std::min(seconds / kRepetitions, 0.1));
  std::exception_ptr error;
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunningBatch(state.max_iterations)) {
      try {
        if (!error) state.SetIterationTime(batch(state.max_iterations));
      } catch (...) {
        error = std::current_exception();
      }
    }
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns it
  benchmark::RegisterBenchmark("batch", body)
      ->UseManualTime()
      ->Iterations(std::max<int64_t>(static_cast<int64_t>(seconds / kRepetitions / each), 1))
      ->Repetitions(
          static_cast<int>(std::clamp<double>(2 * seconds / each, kFewestRepetitions, kRepetitions)))
      ->ReportAggregatesOnly(false);
  Collector collector(samples);
  benchmark::RunSpecifiedBenchmarks(&collector, "batch");
  benchmark::ClearRegisteredBenchmarks();
  if (error) std::rethrow_exception(error);
}

}  // namespace spmdcheck::detail
