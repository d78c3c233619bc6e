#pragma once

#include "spmdcheck/kernels/run/job.h"
#include "spmdcheck/kernels/source/source_lines.h"
#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// One case, run by a kernel and judged.
struct KernelRun {
  /// Its message has places in it; see `KernelHarness::readable`.
  Outcome outcome;
  /// Why it was skipped, or how the kernel itself went wrong. A case that is skipped as `stuck` may never
  /// end; see `UnfinishedCases`.
  FaultKind fault = FaultKind::none;
  /// A measure of the time taken that is the same on every run.
  int64_t steps = 0;
  /// Of the largest tensor.
  int64_t elements = 0;
  bool has_output = false;
  /// Its process was lost.
  bool died = false;
  /// Empty unless every rank finished.
  Pieces outputs = {};
  std::vector<Hint> hints = {};
  std::string printed = {};
  /// For each rank.
  std::vector<std::vector<Traffic>> traffic = {};
};

/// `skipped` for a fault that gives no verdict.
Status status_of(FaultKind kind);

/// Some kernels, and where they run. Threads may share it if they may share its executor.
class KernelHarness {
 public:
  /// Past this, a case is given up as too slow.
  static constexpr int64_t kMostSteps = 60'000'000;

  /// Throws std::runtime_error if the back end cannot run here.
  KernelHarness(std::unique_ptr<Executor> executor, std::string module, std::string comm);

  const std::string& backend() const { return backend_; }
  /// Empty without a GPU.
  const std::string& card() const { return card_; }
  const std::string& comm() const { return comm_; }
  int most_ranks() const { return most_ranks_; }

  /// `kernel` is a built-in one's name, or empty. The schedule follows from the case and `salt` alone, so a
  /// saved case fails again. A case that may never end gets more than `most_steps`. Throws InputError if the
  /// back end cannot run the kernel. Unless it `compares`, any values pass.
  KernelRun run(const std::string& kernel, const Case& c, uint64_t salt = 0, int64_t most_steps = kMostSteps,
                bool compares = true) const;

  /// For a caller that has the case's job and its dense result already.
  KernelRun run_job(const Job& job, const Case& c, const Outputs& dense, bool compares = true) const;

  /// With "file:line" for each place.
  std::string readable(std::string message) const {
    return SourceLines(module_).readable(std::move(message));
  }
  std::vector<std::string> lines_in(std::string_view message) const {
    return SourceLines(module_).lines_in(message);
  }

 private:
  std::unique_ptr<Executor> executor_;
  std::string module_;
  std::string comm_;
  std::string backend_;
  std::string card_;
  int most_ranks_;
};

}  // namespace spmdcheck::detail
