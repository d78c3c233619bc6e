// Usage: emulator_rate bench/rates/emulator_kernels.cu
// CUDA threads a second in the emulator, with every check on, on one core. A run includes its uploads and
// downloads.
#include <fmt/core.h>

#include <chrono>
#include <cstring>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kElements = 1 << 20;
constexpr int kRuns = 9;

Job job_for(const std::string& kernel) {
  const Placements whole = {Placement::replicate()};
  Bytes index(kElements * sizeof(int64_t));
  Rng rng(0);
  for (int64_t i = 0; i < kElements; ++i) {
    const int64_t slot = rng.below(kElements);
    std::memcpy(&index[i * sizeof slot], &slot, sizeof slot);
  }
  Job job;
  job.mesh = {1};
  job.attrs = {{"kernel", true, kernel}};
  job.inputs = {{"x", true, DType::float32, {kElements}, whole, {Bytes(kElements * sizeof(float))}},
                {"index", true, DType::int64, {kElements}, whole, {index}}};
  job.outputs = {{"out", true, DType::float32, {kElements}, whole}};
  job.most_steps = INT64_MAX;
  return job;
}

void measure(const std::string& source) {
  Runner runner(Backend::emulator, Comm::threads, compile_kernel(source, Backend::emulator).module);
  fmt::print("million threads a second: median (least to most) of {} schedules\n", kRuns);
  for (const char* kernel : {"gather", "scatter", "tile", "shuffles", "tree"}) {
    Job job = job_for(kernel);
    std::vector<double> rates;
    for (job.schedule = 0; job.schedule < kRuns; ++job.schedule) {
      const auto start = std::chrono::steady_clock::now();
      const RankReport report = runner.run(job).ranks[0].report;
      const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
      if (report.fault) throw std::runtime_error(report.fault.message);
      rates.push_back(static_cast<double>(report.threads) / time.count());
    }
    std::sort(rates.begin(), rates.end());
    fmt::print("{:9} {:5.1f} ({:.1f} to {:.1f})\n", kernel, rates[kRuns / 2], rates.front(), rates.back());
  }
}

}  // namespace
}  // namespace spmdcheck::detail

int main(int argc, char** argv) {
  try {
    spmdcheck::detail::measure(argc > 1 ? argv[1] : "bench/rates/emulator_kernels.cu");
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
