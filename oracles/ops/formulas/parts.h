// What several formulas share.
#pragma once

#include <cmath>

#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/oracles/ops/formulas/formulas.h"

namespace spmdcheck::detail::formulas {

using Index = const FormulaIndex&;
using Position = const Formula&;

inline Formula is_empty(const FormulaShape& shape) {
  Formula any = false;
  for (const Formula& size : shape.slots) any = any || size == 0;
  return any;
}

inline Formula count_of(const FormulaShape& shape) {
  Formula count = 1;
  for (const Formula& size : shape.slots) count = count * size;
  return count;
}

/// In row-major order.
inline Formula offset_of(Index at, const FormulaShape& shape) {
  Formula offset = 0;
  for (int slot = kMaxDims - 1; slot >= 0; --slot) offset = offset * shape.slots[slot] + at.slots[slot];
  return offset;
}

inline void require_broadcasts(FormulaCall& call, const FormulaShape& shape, const FormulaShape& to) {
  call.require(shape.ndim <= to.ndim);
  for (int slot = 0; slot < kMaxDims; ++slot)
    call.require(shape.slots[slot] == 1 || shape.slots[slot] == to.slots[slot]);
}

/// Every element of `index` is a position along a dim of that size.
inline void require_in_range(FormulaCall& call, const FormulaTensor& index, const Formula& size) {
  call.require_each(index.shape, [=](Index at) { return within(index(at), 0, size); });
}

/// Unless it is empty, `index` has the dims of `other`, and is no larger in any but `except`.
inline void require_within(FormulaCall& call, const FormulaShape& index, const FormulaShape& other,
                           const std::optional<Formula>& except = {}) {
  const FormulaShape needed = except ? index.with(*except, 0) : index;
  Formula fits = maximum(index.ndim, 1) == maximum(other.ndim, 1);
  for (int slot = 0; slot < kMaxDims; ++slot) fits = fits && needed.slots[slot] <= other.slots[slot];
  call.require(is_empty(index) || fits);
}

/// A number as a tensor of the input's dtype holds it.
inline Formula held_by(const FormulaCall& call, size_t input, const Formula& number) {
  const Formula truncated = choose(number < 0, -floored(-number), floored(number));
  return choose(call.is_floating(input), number, choose(call.input(input).is_bool, number != 0, truncated));
}

/// The dims whose slots are in [begin, end).
inline FormulaDims slots_between(const Formula& begin, const Formula& end) {
  FormulaDims dims;
  for (int slot = 0; slot < kMaxDims; ++slot) dims[slot] = within(slot, begin, end);
  return dims;
}

/// With the items of `chosen` in `dims`, and those of `rest` in the others.
template <int kMissing>
PerDim<kMissing> merged(const FormulaDims& dims, const PerDim<kMissing>& chosen, PerDim<kMissing> rest) {
  for (int slot = 0; slot < kMaxDims; ++slot)
    rest.slots[slot] = choose(dims[slot], chosen.slots[slot], rest.slots[slot]);
  return rest;
}

inline FormulaShape only_in(const FormulaDims& dims, const FormulaShape& shape) {
  FormulaShape ones;
  ones.ndim = shape.ndim;
  return merged(dims, shape, ones);
}

/// The terms at all the indices of `shape` that differ from `at` only in `dims`, combined.
inline Formula fold_along(Reduction reduction, const FormulaDims& dims, const FormulaShape& shape, Index at,
                          const ElementFormula& term, const Formula& order = 2) {
  return fold_over(
      reduction, only_in(dims, shape), [=](Index j) { return term(merged(dims, j, at)); }, order);
}

/// The same along one dim.
inline Formula sum_along(const Formula& dim, const FormulaShape& shape, Index at,
                         const ElementFormula& term) {
  return sum_to(shape[dim], [=](Position j) { return term(at.with(dim, j)); });
}

inline double neutral_of(Reduction reduction) {
  if (reduction == Reduction::max || reduction == Reduction::min)
    return reduction == Reduction::max ? -HUGE_VAL : HUGE_VAL;
  return reduction == Reduction::prod ? 1 : 0;
}

/// What the terms that are `wanted` come to.
inline Formula fold_where(Reduction reduction, const FormulaShape& shape, const ElementFormula& wanted,
                          const ElementFormula& term) {
  const double neutral = neutral_of(reduction);
  return fold_over(reduction, shape, [=](Index j) { return choose(wanted(j), term(j), neutral); });
}

/// A sum of bools is their OR.
inline Reduction sum_for(const FormulaCall& call, const FormulaTensor& terms) {
  return call.decide(terms.is_bool) ? Reduction::max : Reduction::sum;
}

/// The dims of a shape that are not `dropped`, closed up.
class Remaining {
 public:
  Remaining(const FormulaShape& shape, const FormulaDims& dropped) : dropped_(dropped), ndim_(shape.ndim) {
    Formula count = 0;
    for (int slot = 0; slot < kMaxDims; ++slot) {
      moved_to_[slot] = count;
      const Formula stays = slot < shape.ndim && !dropped[slot];
      for (int to = 0; to <= slot; ++to)
        shape_.slots[to] = choose(stays && count == to, shape.slots[slot], shape_.slots[to]);
      count = count + stays;
    }
    shape_.ndim = count;
  }

  const FormulaShape& shape() const { return shape_; }

  /// An index of `shape()` as one of the whole shape, with 0 in the dropped dims.
  FormulaIndex spread(Index at) const {
    FormulaIndex whole;
    whole.ndim = ndim_;
    for (int slot = 0; slot < kMaxDims; ++slot) {
      whole.slots[slot] = choose(slot < ndim_ && !dropped_[slot],
                                 pick_from(std::span(at.slots).first(slot + 1), moved_to_[slot], 0), 0);
    }
    return whole;
  }

 private:
  FormulaDims dropped_;
  Formula ndim_;
  std::array<Formula, kMaxDims> moved_to_;
  FormulaShape shape_;
};

}  // namespace spmdcheck::detail::formulas
