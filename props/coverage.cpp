#include "spmdcheck/props/coverage.h"

namespace spmdcheck {

std::string_view name_of(IndexPattern pattern) {
  constexpr std::array<std::string_view, kIndexPatterns.size()> kNames = {
      "uniform", "distinct", "one_slot", "within_rank", "across_ranks", "skewed", "boundaries"};
  return kNames[static_cast<size_t>(pattern)];
}

Coverage& Coverage::operator+=(const Coverage& other) {
  uneven += other.uneven;
  empty += other.empty;
  colliding += other.colliding;
  tied += other.tied;
  for (const auto& [mesh, count] : other.meshes) meshes[mesh] += count;
  for (size_t i = 0; i < patterns.size(); ++i) patterns[i] += other.patterns[i];
  return *this;
}

}  // namespace spmdcheck
