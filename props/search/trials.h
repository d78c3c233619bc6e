#pragma once

#include <functional>
#include <optional>
#include <span>

#include "spmdcheck/props/search/time_budget.h"

namespace spmdcheck::detail {

struct Tally {
  int64_t passed = 0;
  int64_t skipped = 0;
  Coverage coverage;
  /// The first case that failed. The other counts mean nothing then.
  std::optional<int64_t> failure;

  /// Counts a case, and tells whether to go on.
  bool count(int64_t number, const Outcome& outcome);
  Tally& operator+=(const Tally& other);

  /// Whether so few cases could be checked that passing them means nothing.
  bool too_few() const { return passed == 0 || passed < skipped / 9; }
};

/// Numbered cases, each a function of its number alone. So threads can share them out in any way, and
/// still agree on the counts and on which is the first to fail.
struct Trial {
  int64_t cases = 0;
  /// How many go to a thread at once.
  int64_t block = 1;
  double weight = 1;
  /// Runs cases [begin, end), up to the first that fails.
  std::function<void(int64_t begin, int64_t end, Tally&)> run;
  Tally tally = {};
};

/// The number of cases for `options`, given the usual number and the footprint of one.
int64_t case_count(const Options& options, int64_t usual, int64_t least, int64_t footprint);

/// The error for a case that failed once, and then passed.
std::string not_repeatable(const Op& op);

/// `jobs`, or for 0 the number of cores that this process may use.
int thread_count(int jobs);

void run_trials(std::span<Trial> trials, int threads, TimeBudget& budget);

/// Calls `f` with 0 to count - 1, on several threads, and rethrows the first exception.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& f);

}  // namespace spmdcheck::detail
