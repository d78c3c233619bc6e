// Whether one run is slower than another.
#pragma once

#include "spmdcheck/bench/timing/record.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
