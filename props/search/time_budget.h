#pragma once

#include <chrono>
#include <functional>
#include <mutex>

#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

/// Shares out a run's time, and follows its progress. Work is weighed in subjects: one for each rule or
/// claim.
class TimeBudget {
 public:
  using Clock = std::chrono::steady_clock;
  /// Takes the fraction done. It is called from any thread, but from one at a time.
  using Progress = std::function<void(double)>;

  TimeBudget(const Options& options, int64_t subjects, Progress progress = {});

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Starts some work, and gives the elapsed time at which it must stop. Time that it leaves goes to later
  /// work.
  double begin(double weight);
  void advance(double weight);
  /// For work that turns out not to be needed.
  void skip(double weight) {
    begin(weight);
    advance(weight);
  }

 private:
  Clock::time_point start_ = Clock::now();
  double budget_;
  double total_;
  double unbegun_;
  double done_ = 0;
  Progress progress_;
  std::mutex mutex_;
};

}  // namespace spmdcheck::detail
