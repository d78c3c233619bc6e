#pragma once

#include <map>
#include <set>

#include "spmdcheck/bench/timing/timer.h"
#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/bench/timing/torch_process.h"
#include "spmdcheck/bench/timing/workloads.h"

namespace spmdcheck::detail {

/// Takes variants in turn: verifies the kernel on the input, times it and its baselines, and verifies one
/// more call.
class TimedCall {
 public:
  struct Setup {
    const KernelRequest& kernels;
    Comm comm;
    const Options& options;
    /// For one timing.
    double seconds;
    const KernelHarness& harness;
    /// The harness's `timing_worker`.
    Executor& timer;
    /// May be null.
    TorchProcess* torch;
    const Warn& note;
  };

  TimedCall(const Setup& setup, BenchOutcome& outcome)
      : setup_(setup), outcome_(outcome), run_(outcome.run) {}

  /// With what is known before it runs.
  Timing timing_of(const Variant& variant) const;

  /// This kernel, or the user's for an empty name, gets no time.
  void refuse(const std::string& kernel, const Result& why);

  /// Measures the machine.
  void open();
  void time(const Variant& variant);
  /// Takes back the times of each kernel that failed after it had some.
  void close();

 private:
  /// A variant's inputs, and what the oracle and the kernel make of them.
  struct Trial {
    std::string call;
    Case c;
    Outputs dense;
    Job job;
    KernelRun verified;
    double seconds_to_verify = 0;
  };

  std::string kernel_of(const Variant& variant) const;
  void verify(const Variant& variant, Trial& trial) const;
  Measured measure_trial(Implementation implementation, double seconds);
  /// What is wrong with the outputs of a timing, if anything.
  KernelRun judge(const Measured& measured) const;
  void refute(const Variant& variant, KernelRun failure, bool shrinks);
  void record(Timing timing, const Measured& measured);
  void time_baseline(Timing timing, const char* name, Implementation implementation);
  void time_torch(Timing timing, const Variant& variant);

  Setup setup_;
  BenchOutcome& outcome_;
  BenchRun& run_;
  std::set<std::string> refused_;
  std::map<std::string, std::string> kernel_of_workload_;
  Trial trial_;
};

}  // namespace spmdcheck::detail
