#pragma once

#include <optional>

#include "spmdcheck/props/subjects/kernels/harness.h"

namespace spmdcheck::detail {

/// Decides whether the cases that a kernel never finished stand in the way of `holds`.
///
/// A `stuck` case showed neither that it would end nor that it would not. It is excused if the kernel has
/// finished a smaller case so slowly that it could not have finished this one.
class UnfinishedCases {
 public:
  /// For every run, finished or not.
  void learn(const KernelRun& run);
  /// Why the kernel cannot be said to hold, if it cannot. It has places in it; see `KernelHarness::readable`.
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
