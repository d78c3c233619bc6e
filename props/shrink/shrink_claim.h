// Running a claim's cases, and shrinking one that fails.
#pragma once

#include "spmdcheck/props/check.h"
#include "spmdcheck/props/generate/value_generator.h"

namespace spmdcheck::detail {

/// Draws the case of this seed into `generator`, and judges it: in exact arithmetic,
/// and if the claim gives its own terms, in its dtypes too.
Outcome run_claim(ValueGenerator& generator, uint64_t value_seed);

/// The most telling failure that can be found, given the seed of one. A large claim's shapes are shrunk too,
/// and `notes` then says so.
Counterexample shrink_claim(const Claim& claim, uint64_t value_seed, uint64_t seed,
                            std::vector<std::string>& notes);

// smaller_claim.cpp
struct FailingClaim {
  Claim claim;
  uint64_t value_seed;
};

/// The same placements on the smallest shapes found that fail as `status`. Each sharded dim stays as even and
/// as filled as it was, and sharded dims of one size keep one size, so that the fault is the claim's own.
FailingClaim with_smaller_shapes(FailingClaim failing, Status status);

}  // namespace spmdcheck::detail
