#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/syntax/diagnostic.h"

namespace spmdcheck::detail {

struct ReadOptions {
  /// For a claim that names none.
  Split split = Split::chunk;
  /// If false, a claim may leave out its mesh, placements and outputs, and everything is then on one rank.
  bool placed = true;
  /// A claim to plan has a mesh and placements, but no outputs.
  bool to_plan = false;
  /// If false, a plan that needs a sharded kernel is refused.
  bool allow_kernel = true;
};

struct ReadClaim {
  Claim claim;
  /// The length of each output's `dims_mapping`, or -1. Only the oracle knows if it is right.
  std::vector<int> mapped_dims;
};

/// Nothing if the text has faults, which are added to `problems`.
std::optional<ReadClaim> read_claim(std::string_view json, const ReadOptions& options,
                                    std::vector<Problem>& problems);

}  // namespace spmdcheck::detail
