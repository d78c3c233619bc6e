#pragma once

#include <limits>

#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {

/// A structure, and the moves that may replace it with one at least as near to its aim.
class GuardWalk {
 public:
  GuardWalk(const Space& space, Aim aim, Rng& rng) : space_(space), aim_(aim), rng_(rng) {}

  const CaseStructure& structure() const { return structure_; }
  CaseStructure take() { return std::move(structure_); }
  /// How many structures have been tried.
  int64_t offers() const { return offers_; }

  void start_at(const Tape& tape);
  /// Starts at the nearest of some fresh structures.
  void sample(int tries);

  /// Mutates until the aim is met, or `patience` moves in a row bring it no nearer.
  void climb(int patience, int most_moves);
  /// Tries value after value of each size that matters, for guards such as `n % 16 == 0 and n % 13 == 7`
  /// that have no slope to climb.
  void scan(int64_t first, int64_t count);
  /// Takes one size past a number in the guard, since a bound on an attribute, such as `end > 100`, bites
  /// only there.
  void outgrow();
  /// Redraws whatever the guard leaves free.
  void wander(int moves);
  /// Makes a large structure smaller, but leaves it several times the least that the guard allows.
  /// At that least, every free size is 1 and every pair of sizes equal, and most wrong rules hold.
  void trim();

 private:
  static constexpr int64_t kAnyFootprint = std::numeric_limits<int64_t>::max();

  void trim_to(int64_t footprint);
  size_t any_step();
  bool offer_with(size_t at, int64_t value, int64_t most_footprint = kAnyFootprint);
  /// Only a climb may pass from a structure that the rule applies to, to one that it does not.
  bool offer(const Tape& tape, bool climbing = false, int64_t most_footprint = kAnyFootprint);

  const Space& space_;
  Aim aim_;
  Rng& rng_;
  CaseStructure structure_;
  CaseStructure trial_;
  Tape edited_;
  int64_t offers_ = 0;
};

}  // namespace spmdcheck::detail
