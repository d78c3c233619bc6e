// Which of a kernel's device code has run.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

struct ReachedCode {
  /// Basic blocks of the optimised code, of cases that were run unoptimised too.
  std::set<uint32_t> blocks;
  /// Among a platform's coverage points.
  std::set<uint32_t> points;

  ReachedCode& operator+=(const ReachedCode& other) {
    blocks.insert(other.blocks.begin(), other.blocks.end());
    points.insert(other.points.begin(), other.points.end());
    return *this;
  }
};

/// As "file:line", or "file:first-last" where no line in between ran.
std::vector<std::string> unreached_lines(std::span<const CoveragePoint> points, const ReachedCode& reach);

/// In the format of lcov's tracefiles. Each count is 0 or 1.
std::string lcov_text(std::span<const CoveragePoint> points, const ReachedCode& reach);

/// Two traces are of cases that differ only in one size, which is `size` and then one more. These are the
/// larger sizes at which a comparison that follows it would come to a tie.
std::set<int64_t> tying_sizes(std::span<const TraceEvent> first, std::span<const TraceEvent> second,
                              int64_t size);

}  // namespace spmdcheck::detail
