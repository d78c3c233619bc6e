// Where a split cuts a dim, as formulas.
#pragma once

#include "spmdcheck/core/layout.h"
#include "spmdcheck/props/prove/solver.h"

namespace spmdcheck::detail {

/// Where the piece of `rank` starts and ends.
Formula piece_start(const Formula& size, const Formula& ranks, const Formula& rank, Split split);
Formula piece_end(const Formula& size, const Formula& ranks, const Formula& rank, Split split);

/// What every split has in common, for a piece [start, end) of `rank`.
Formula laws_of_pieces(const Formula& size, const Formula& ranks, const Formula& rank, const Formula& start,
                       const Formula& end);

/// One mesh axis, and any one of its ranks. With no split, what it says is true under each.
class Cuts {
 public:
  Cuts(Solver& solver, Formula ranks, std::optional<Split> split);

  const Formula& ranks() const { return ranks_; }
  const Formula& rank() const { return rank_; }

  /// These two are of a plain shard.
  Formula start(const Formula& size);
  Formula end(const Formula& size) { return start(size) + length(size, 1); }

  /// Of a shard with this factor. All that is known of a strided one is that its pieces lie within the dim.
  Formula length(const Formula& size, const Formula& factor);
  Formula position(const Formula& size, const Formula& factor, const Formula& at);

  /// Whether some rank's piece of a plain shard has that length.
  Formula has_piece(const Formula& size, const Formula& length);

 private:
  Formula cut(const Formula& size, const Formula& rank) const;

  Solver& solver_;
  Formula ranks_;
  Formula rank_;
  std::optional<Split> split_;
};

}  // namespace spmdcheck::detail
