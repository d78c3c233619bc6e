// The distinct ways in which one kernel fails.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {

bool has_finite_inputs(const Case& c);

/// Two failures are one finding if they are of one kind and name the same lines. Wrong values that need an
/// infinity or a NaN among the inputs are a finding of their own.
class KernelFindings {
 public:
  explicit KernelFindings(const KernelHarness& harness) : harness_(harness) {}

  bool empty() const { return failures_.empty(); }
  bool is_full() const;
  /// Whether one is a race or a memory fault.
  bool has_grave_one() const;

  /// Whether wrong values on this case would add nothing.
  bool has_wrong_values_like(const Case& c) const;

  /// `checks` is how many cases were tried, up to and including this one.
  void add(Attempt failure, KernelRun run, int64_t checks);

  /// Shrinks each, and makes `result` a refutation with the gravest first.
  void refute(Result& result, const KernelSubject& subject, const GuardSampler& sampler, uint64_t seed);

 private:
  struct Cause {
    Status status;
    bool is_finite;
    std::vector<std::string> lines;

    friend bool operator==(const Cause&, const Cause&) = default;
  };
  struct Failure {
    Cause cause;
    Attempt attempt;
    KernelRun run;
    int64_t checks;
  };

  const KernelHarness& harness_;
  std::vector<Failure> failures_;
};

/// Decides whether the cases that a kernel never finished stand in the way of `holds`.
///
/// A `stuck` case showed neither that it would end nor that it would not. It is excused if the kernel has
/// finished a smaller case so slowly that it could not have finished this one.
class UnfinishedCases {
 public:
  /// For every run, finished or not.
  void learn(const KernelRun& run);
  /// Why the kernel cannot be said to hold, if it cannot. It has marks in it; see `readable`.
  std::optional<std::string> doubt() const;

 private:
  struct Cost {
    double elements;
    double steps;
    std::string message = {};
  };

  /// Finished, in quadratic time or worse.
  std::vector<Cost> slow_;
  std::vector<Cost> stuck_;
};

}  // namespace spmdcheck::detail
