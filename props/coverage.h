#pragma once

#include <array>
#include <map>
#include <string_view>

#include "spmdcheck/core/layout.h"

namespace spmdcheck {

/// How the positions in each lane of a generated index relate. The ranks are those that hold the lane.
enum class IndexPattern : uint8_t {
  uniform,
  distinct,      ///< no repeats, as far as there are slots
  one_slot,      ///< all the same
  within_rank,   ///< each rank repeats a slot of its own
  across_ranks,  ///< no repeats within a rank, but every rank has the same slots
  skewed,        ///< about half on one slot
  boundaries,    ///< the first and last slots of the pieces that the indexed dim would be split into
};

inline constexpr std::array kIndexPatterns = {
    IndexPattern::uniform,      IndexPattern::distinct, IndexPattern::one_slot,  IndexPattern::within_rank,
    IndexPattern::across_ranks, IndexPattern::skewed,   IndexPattern::boundaries};

std::string_view name_of(IndexPattern pattern);

/// How many of the cases checked were of each kind. All but `patterns` are measured on the cases themselves.
struct Coverage {
  int64_t uneven = 0;     ///< an input's pieces differ in size
  int64_t empty = 0;      ///< a rank's piece of an input is empty
  int64_t colliding = 0;  ///< an index repeats within a lane
  int64_t tied = 0;       ///< keys repeat within a lane
  std::map<Mesh, int64_t> meshes;
  std::array<int64_t, kIndexPatterns.size()> patterns{};

  Coverage& operator+=(const Coverage& other);
  friend bool operator==(const Coverage&, const Coverage&) = default;
};

}  // namespace spmdcheck
