#include "spmdcheck/props/subjects/kernels/reach.h"

#include <fmt/core.h>

#include <map>

#include "spmdcheck/oracles/choices.h"

namespace spmdcheck::detail {
namespace {

/// By file, and then by line and way, whether it was reached.
using Files = std::map<std::string, std::map<std::pair<uint32_t, int>, bool>>;

Files files_of(std::span<const CoveragePoint> points, const ReachedCode& reach) {
  Files files;
  for (uint32_t i = 1; i < points.size(); ++i)
    files[points[i].file][{points[i].line, points[i].way}] = reach.points.contains(i);
  return files;
}

}  // namespace

std::vector<std::string> unreached_lines(std::span<const CoveragePoint> points, const ReachedCode& reach) {
  std::vector<std::string> ranges;
  for (const auto& [file, own] : files_of(points, reach)) {
    uint32_t first = 0;
    for (const auto& [point, is_reached] : own) {
      const auto [line, way] = point;
      if (way >= 0) continue;
      if (!is_reached && first != 0) ranges.back() = fmt::format("{}:{}-{}", file, first, line);
      if (!is_reached && first == 0) ranges.push_back(fmt::format("{}:{}", file, line));
      first = is_reached ? 0 : first != 0 ? first : line;
    }
  }
  return ranges;
}

std::string lcov_text(std::span<const CoveragePoint> points, const ReachedCode& reach) {
  std::string text = "TN:\n";
  for (const auto& [file, own] : files_of(points, reach)) {
    text += "SF:" + file + "\n";
    for (const auto& [point, is_reached] : own) {
      const auto [line, way] = point;
      text += way < 0 ? fmt::format("DA:{},{:d}\n", line, is_reached)
                      : fmt::format("BRDA:{},{},{},{:d}\n", line, way / 2, way % 2, is_reached);
    }
    text += "end_of_record\n";
  }
  return text;
}

std::set<int64_t> tying_sizes(std::span<const TraceEvent> first, std::span<const TraceEvent> second,
                              int64_t size) {
  std::map<uint32_t, uint64_t> gaps;
  for (const TraceEvent& event : first) {
    if (event.is_comparison) gaps[event.place] = event.amount;
  }
  std::set<int64_t> sizes;
  for (const TraceEvent& event : second) {
    const uint64_t gap = event.is_comparison ? gaps[event.place] : 0;
    const uint64_t steps = gap > event.amount ? gap / (gap - event.amount) : 0;
    if (steps > static_cast<uint64_t>(size) && steps < Choices::kLargestSize)
      sizes.insert(size + static_cast<int64_t>(steps));
  }
  return sizes;
}

}  // namespace spmdcheck::detail
