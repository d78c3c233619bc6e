#include "spmdcheck/props/prove/cuts.h"

namespace spmdcheck::detail {
namespace {

/// In the words that a guard would use, except where a known size might overflow.
Formula chunk_of(const Formula& size, const Formula& ranks) {
  return size.node() != nullptr ? quotient(size + ranks - 1, ranks) : quotient(size - 1, ranks) + 1;
}

/// rank * each. On a few ranks it is spelt out, which keeps it linear.
Formula times_rank(const Formula& ranks, const Formula& rank, const Formula& each) {
  constexpr int kFew = 4;
  if (each.node() == nullptr || !(ranks <= kFew).is(1)) return rank * each;
  Formula product = 0;
  for (int one = 1; one <= ranks.integer(); ++one) product = choose(rank == one, one * each, product);
  return product;
}

}  // namespace

// Where the paddle split has an answer, it is that of chunk.
Formula piece_start(const Formula& size, const Formula& ranks, const Formula& rank, Split split) {
  if (modulo(size, ranks).is(0)) return rank * quotient(size, ranks);
  if (split != Split::balanced) return minimum(times_rank(ranks, rank, chunk_of(size, ranks)), size);
  return times_rank(ranks, rank, quotient(size, ranks)) + minimum(rank, modulo(size, ranks));
}

Formula piece_end(const Formula& size, const Formula& ranks, const Formula& rank, Split split) {
  if (split == Split::balanced || modulo(size, ranks).is(0))
    return piece_start(size, ranks, rank, split) + quotient(size, ranks) + (rank < modulo(size, ranks));
  return minimum(times_rank(ranks, rank, chunk_of(size, ranks)) + chunk_of(size, ranks), size);
}

Formula laws_of_pieces(const Formula& size, const Formula& ranks, const Formula& rank, const Formula& start,
                       const Formula& end) {
  return 0 <= start && start <= end && end <= size &&
         implies(rank == 0, start == 0 && (end > 0) == (size > 0)) &&
         implies(rank > 0 && size > 0, start > 0) && implies(rank == ranks - 1, end == size) &&
         implies(modulo(size, ranks) == 0,
                 end - start == quotient(size, ranks) && start == rank * (end - start));
}

Cuts::Cuts(Solver& solver, Formula ranks, std::optional<Split> split)
    : solver_(solver),
      ranks_(std::move(ranks)),
      rank_(unknown("rank", Formula::Sort::integer)),
      split_(split) {
  solver_.assume(within(rank_, 0, ranks_));
}

Formula Cuts::cut(const Formula& size, const Formula& rank) const {
  return split_ ? piece_start(size, ranks_, rank, *split_)
                : unknown("cut", Formula::Sort::integer, {size, rank});
}

Formula Cuts::start(const Formula& size) { return cut(size, rank_); }

Formula Cuts::length(const Formula& size, const Formula& factor) {
  if (const Formula is_even = modulo(size, ranks_ * factor) == 0; is_even.is(1))
    return quotient(size, ranks_);
  if (!factor.is(1)) {
    Formula strided = unknown("strided length", Formula::Sort::integer, {size, factor});
    solver_.assume(0 <= strided && strided <= size);
    return strided;
  }
  const Formula first = start(size);
  const Formula last = split_ ? piece_end(size, ranks_, rank_, *split_) : cut(size, rank_ + 1);
  if (ranks_.node() != nullptr || !split_) solver_.assume(laws_of_pieces(size, ranks_, rank_, first, last));
  if (!split_) solver_.assume(has_piece(size, last - first));
  return last - first;
}

Formula Cuts::position(const Formula& size, const Formula& factor, const Formula& at) {
  if (factor.is(1)) return start(size) + at;
  if (const Formula is_even = modulo(size, ranks_ * factor) == 0; is_even.is(1) && !size.is(0)) {
    const Formula run = quotient(size, ranks_ * factor);
    return (quotient(at, run) * ranks_ + rank_) * run + modulo(at, run);
  }
  return modulo(unknown("strided position", Formula::Sort::integer, {size, factor, at}), maximum(size, 1));
}

// Under chunk, one piece between the first and the last may be shorter than the one and longer than the
// other.
Formula Cuts::has_piece(const Formula& size, const Formula& length) {
  if (!split_) return unknown("has piece", Formula::Sort::truth, {size, length});
  if (split_ == Split::paddle) {
    // The last is negative where the split has no answer, as on a dim that is not sharded.
    const Formula each = chunk_of(size, ranks_);
    return each == length || size - times_rank(ranks_, ranks_ - 1, each) == length;
  }
  const auto is_at = [&](const Formula& rank) {
    return piece_end(size, ranks_, rank, *split_) - cut(size, rank) == length;
  };
  const Formula rest = modulo(size, maximum(chunk_of(size, ranks_), 1));
  return is_at(0) || is_at(ranks_ - 1) || (split_ == Split::chunk && rest > 0 && rest == length);
}

}  // namespace spmdcheck::detail
