// `spmdcheck bench`, from what was asked for to its results.
#pragma once

#include "spmdcheck/bench/timing/comparison.h"
#include "spmdcheck/bench/timing/history.h"
#include "spmdcheck/bench/timing/request.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
