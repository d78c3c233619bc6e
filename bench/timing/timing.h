// `spmdcheck bench`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/props/check.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {

// One run of `spmdcheck bench`, as it is printed with --json and kept in the history folder.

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

// Whether one run is slower than another.

enum class Change : uint8_t { faster, slower, same, too_noisy };

std::string_view name_of(Change change);

/// A smaller change than this is the same.
inline constexpr double kLeastChange = 0.10;

Change change_between(const Timing& before, const Timing& now);

struct Compared {
  const Timing* before;
  const Timing* now;
  Change change;

  /// Above 1 if it takes longer now.
  double ratio() const { return now->median() / before->median(); }
};

/// Each timing that both runs have of the same call, other than the baselines'.
std::vector<Compared> compare_runs(const BenchRun& before, const BenchRun& now);

/// Why the runs' times say nothing about the code, as in "the threads were 2 and are 4". Or empty.
std::string setting_difference(const BenchRun& before, const BenchRun& now);

// A folder with a file for each run. Files are only ever added.

using Warn = std::function<void(const std::string&)>;

/// Throws InputError now if a run could not be added later.
void prepare_history(const std::string& folder);
/// Returns the new file's path.
std::string add_to_history(const BenchRun& run, const std::string& folder);

/// What `--compare` names: a file, the runs in a folder, or those of a commit in `history`. Newest first.
/// A damaged file in a folder is told of and skipped. Throws InputError if there are none.
std::vector<BenchRun> runs_named(const std::string& base, const std::string& history, const Warn& tell);

// What `spmdcheck bench` is asked for.

enum class Sweep : uint8_t { size, dtype, index, ranks };
inline constexpr std::array kSweeps = {Sweep::size, Sweep::dtype, Sweep::index, Sweep::ranks};

constexpr std::string_view name_of(Sweep sweep) {
  return std::array<std::string_view, 4>{"size", "dtype", "index", "ranks"}[static_cast<size_t>(sweep)];
}

struct BenchRequest {
  /// Workloads or their ops; all of them if there are none.
  std::vector<std::string> names = {};
  /// A file; empty for the default set.
  std::string workloads = {};
  /// Of this, only a user's kernel and `comm`.
  KernelRequest kernels = {};
  std::optional<Backend> backend = {};
  /// 0 for every core.
  int threads = 0;
  bool vs_torch = false;
  std::string python = python_program();
  std::vector<Sweep> sweeps = {kSweeps.begin(), kSweeps.end()};
  std::vector<double> sizes = {0.001, 0.01, 0.1};
  std::vector<int> ranks = {2, 4};
  std::string history = kHistoryFolder;
  std::string compare = {};
  bool any_machine = false;
};

// `spmdcheck bench`, from what was asked for to its results.

inline constexpr const char* kFailsVerification = "the kernel fails verification";

struct BenchOutcome {
  BenchRun run;
  /// The run that it is compared with.
  std::optional<BenchRun> base = {};
  /// How many more runs gave `base` the calls that it lacked.
  int earlier_bases = 0;

  /// Whether a kernel failed, or got slower.
  bool is_bad() const;
};

struct BenchListener {
  /// What is going on.
  Warn status;
  /// What is left out, and why.
  Warn note;
};

/// Throws InputError for a faulty request. It forks, so call it before there are other threads.
BenchOutcome run_bench(const BenchRequest& request, const Options& options, const BenchListener& listener);

// bench_text.cpp

std::string bench_text(const BenchOutcome& outcome, bool colour);
/// Empty if there is no base.
std::string comparison_text(const BenchOutcome& outcome);
std::string bench_json(const BenchOutcome& outcome);

// What the build puts inside the program for `bench` and `report`.

std::span<const Resource> bench_resources();

/// Empty if the build left it out.
inline std::string_view bench_resource(std::string_view name) { return resource(name, bench_resources()); }

}  // namespace spmdcheck::detail
