// Making a failure small.
#pragma once

#include "spmdcheck/props/case.h"
#include "spmdcheck/props/check.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {

/// A case that was run, and where it came from.
struct Attempt {
  Space space;
  CaseStructure structure;
  Case instance;
  Outcome outcome;
  uint64_t value_seed = 0;
};

/// Whether its inputs and its dense result are.
bool is_all_finite(const Case& c);

/// Whether the values that this seed drew are easy to read: finite, and not scaled.
bool has_plain_values(const Case& c, uint64_t seed);

/// What the shrinker needs to know of a subject. The defaults are those of a rule.
struct CaseRunner {
  /// As `try_case`.
  std::function<Outcome(const Case&, bool generated)> run = try_case;
  const Case& (ValueGenerator::*fill)(uint64_t seed) = &ValueGenerator::fill;
  /// Failures on values that this accepts are preferred. Null for no preference.
  bool (*is_plain)(const Case&, uint64_t seed) = has_plain_values;
  /// The elements to draw for each step, which unlike time are the same on every run.
  int64_t shape_budget = 6'000'000;
  int64_t value_budget = 4'000'000;
  /// Whether a fault may show in just one element of a large tensor. Sizes and values are then cut many at a
  /// time, and a large case gets several draws.
  bool has_sparse_faults = false;
};

/// The same values and terms, before the last mesh axis has split them.
Case without_last_axis(Case c);

/// Of a failure on several axes: the failure on the fewest of them, counted from the first.
/// Its last rule is the one at fault, since the rules before it gave that rule sound pieces.
Attempt blame(Attempt failure, const CaseRunner& runner = {});

/// The most telling failure of the same rules that can be found: silent before loud, and then the smallest.
/// `sampler` is that of the rule at fault.
Attempt shrink(Attempt failure, const GuardSampler& sampler, uint64_t seed);

/// The first half of `shrink`, which leaves the values as they were drawn.
Attempt shrink_shapes(Attempt failure, const GuardSampler& sampler, uint64_t seed, const CaseRunner& runner);

/// Simplifies the values and terms that `open` draws, for as long as the case fails in the same way.
Case simplify_values(Case failure, const ValueGenerator& open, const CaseRunner& runner = {});

// Running a claim's cases, and shrinking one that fails.

/// Draws the case of this seed into `generator`, and judges it: in exact arithmetic,
/// and if the claim gives its own terms, in its dtypes too.
Outcome run_claim(ValueGenerator& generator, uint64_t value_seed);

/// The most telling failure that can be found, given the seed of one. A large claim's shapes are shrunk too,
/// and `notes` then says so.
Counterexample shrink_claim(const Claim& claim, uint64_t value_seed, uint64_t seed,
                            std::vector<std::string>& notes);

/// Up to three claims that can be run in place of a large one, the smallest first. Sizes that are
/// equal stay so, and the others keep their order. On each axis the same pieces are uneven, empty or of one
/// element, and the shapes go wrong in the same way, if they do.
std::vector<Claim> scaled_down(const Claim& claim);

// smaller_claim.cpp
struct FailingClaim {
  Claim claim;
  uint64_t value_seed;
};

/// The same placements on the smallest shapes found that fail as `status`. Each sharded dim stays as even and
/// as filled as it was, and sharded dims of one size keep one size, so that the fault is the claim's own.
FailingClaim with_smaller_shapes(FailingClaim failing, Status status);

}  // namespace spmdcheck::detail
