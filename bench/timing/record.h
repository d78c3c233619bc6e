// One run of `spmdcheck bench`, as it is printed with --json and kept in the history folder.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

inline constexpr const char* kHistoryFolder = ".spmdcheck/history";

// Who is timed. The last three are baselines.
inline constexpr const char* kBuiltIn = "spmdcheck";
inline constexpr const char* kUsersSource = "source";
inline constexpr const char* kTorch = "torch";
inline constexpr const char* kCub = "cub";
inline constexpr const char* kGatherFirst = "gather_first";

/// One implementation on one variant of a workload.
struct Timing {
  /// "WORKLOAD/VARIANT", or for a baseline "WORKLOAD/IMPLEMENTATION/VARIANT".
  std::string name;
  std::string workload;
  std::string op;
  std::string implementation;
  /// "base", or what differs from it: "size:0.1", "dtype:bfloat16", "index:all_on_one_slot", "ranks:4".
  std::string variant;
  /// The call, as in "topk(float32 [64, 128256], k=50, dim=1)". Only equal calls are compared.
  std::string call = {};
  std::string dtype = {};
  /// The collision pattern; empty if the op takes no index.
  std::string index = {};
  int ranks = 1;
  /// Of the largest input.
  int64_t elements = 0;
  /// What any implementation must read and write.
  int64_t bytes = 0;
  /// Sent between ranks, in all.
  int64_t bytes_communicated = 0;
  int64_t input_bytes = 0;
  /// The most that the kernel held at once; -1 where that is not measured.
  int64_t scratch_bytes = -1;
  int64_t iterations = 0;
  /// Seconds for a call, in each repetition. There are none if there is an `error`.
  std::vector<double> samples = {};
  std::string error = {};

  bool is_baseline() const { return implementation != kBuiltIn && implementation != kUsersSource; }
  /// Of the samples.
  double quantile(double fraction) const;
  double median() const { return quantile(0.5); }
  /// The interquartile range, as a fraction of the median.
  double spread() const { return (quantile(0.75) - quantile(0.25)) / median(); }
};

struct BenchRun {
  /// In UTC, as in "2026-01-31T09:30:00Z".
  std::string date;
  /// Of the repository that it ran in, with "+" if files were changed. Empty outside one.
  std::string commit;
  /// spmdcheck's version, compiler and build type.
  std::string build;
  /// The processor or GPU that was timed.
  std::string machine;
  /// "cpu" or "cuda".
  std::string backend;
  /// 0 on a GPU.
  int threads = 0;
  uint64_t seed = 0;
  /// Bytes read and written in a second, by a copy that no cache holds.
  double copy_rate = 0;
  /// Its version, if it was timed.
  std::string torch = {};
  /// Google Benchmark's account of the host: keys, and their values as JSON.
  std::vector<std::pair<std::string, std::string>> host = {};
  std::vector<Timing> timings = {};
  /// The kernels that were refused a timing, with their counterexamples.
  std::vector<Result> failures = {};

  /// Null unless it is there, and was timed.
  const Timing* find(const std::string& workload, const std::string& variant,
                     const std::string& implementation) const;
};

/// Google Benchmark's format, with more keys.
Json run_json(const BenchRun& run);
/// Throws InputError, with the line and the cause.
BenchRun read_run(const std::string& name, std::string_view json);

}  // namespace spmdcheck::detail
