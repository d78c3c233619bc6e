#include "spmdcheck/oracles/formula/formula.h"

namespace spmdcheck {
namespace {

Formula slot_of(const Formula& dim, const Formula& ndim) {
  return choose(dim < 0, -1 - dim, maximum(ndim, 1) - 1 - dim);
}

template <int kMissing, class F>
PerDim<kMissing> tabulated(const Formula& ndim, const F& item_in_slot) {
  PerDim<kMissing> result;
  result.ndim = ndim;
  for (int slot = 0; slot < kMaxDims; ++slot) result.slots[slot] = item_in_slot(slot);
  return result;
}

}  // namespace

template <int kMissing>
PerDim<kMissing>::PerDim(std::initializer_list<Formula> items) : ndim(std::ssize(items)) {
  slots.fill(kMissing);
  std::copy(std::rbegin(items), std::rend(items), slots.begin());
}

template <int kMissing>
Formula PerDim<kMissing>::operator[](const Formula& dim) const {
  return detail::pick_from(slots, slot_of(dim, ndim), kMissing);
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::with(const Formula& dim, const Formula& item) const {
  const Formula changed = slot_of(dim, ndim);
  return tabulated<kMissing>(ndim, [&](int slot) { return choose(changed == slot, item, slots[slot]); });
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::edited(const Formula& dim,
                                          const std::function<Formula(const Formula&)>& edit) const {
  const Formula changed = slot_of(dim, ndim);
  return tabulated<kMissing>(ndim, [&](int slot) {
    return (changed == slot).is(0) ? slots[slot] : choose(changed == slot, edit(slots[slot]), slots[slot]);
  });
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::without(const Formula& dim) const {
  const Formula gone = ndim - 1 - dim;
  return tabulated<kMissing>(ndim - 1, [&](int slot) {
    return choose(slot < gone, slots[slot], slot + 1 < kMaxDims ? slots[slot + 1] : kMissing);
  });
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::inserted(const Formula& dim, const Formula& item) const {
  const Formula added = ndim - dim;
  return tabulated<kMissing>(ndim + 1, [&](int slot) {
    return choose(slot < added, slots[slot], slot == 0 ? item : choose(added == slot, item, slots[slot - 1]));
  });
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::last(const Formula& count) const {
  return tabulated<kMissing>(count, [&](int slot) { return choose(slot < count, slots[slot], kMissing); });
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::before_last(const Formula& count) const {
  return tabulated<kMissing>(maximum(ndim - count, 0), [&](int slot) {
    return detail::pick_from(std::span(slots).subspan(slot), count, kMissing);
  });
}

template <int kMissing>
PerDim<kMissing> PerDim<kMissing>::followed_by(const PerDim& back) const {
  return tabulated<kMissing>(ndim + back.ndim, [&](int slot) {
    return detail::pick_from(std::span(slots).first(slot + 1), slot - back.ndim, back.slots[slot]);
  });
}

template <int kMissing>
Formula PerDim<kMissing>::equals(const PerDim& other) const {
  Formula all = ndim == other.ndim;
  for (int slot = 0; slot < kMaxDims; ++slot) all = all && slots[slot] == other.slots[slot];
  return all;
}

template struct PerDim<0>;
template struct PerDim<1>;

namespace detail {

FormulaShape shape_folded(const FormulaNode& fold) {
  return tabulated<1>(fold.args[kMaxDims], [&](int slot) { return fold.args[slot]; });
}

Formula is_inside(const FormulaIndex& at, const FormulaShape& shape) {
  Formula all = true;
  for (int slot = 0; slot < kMaxDims; ++slot) all = all && within(at.slots[slot], 0, shape.slots[slot]);
  return all;
}

void for_each_index(const FormulaShape& shape, const std::function<void(const FormulaIndex&)>& f) {
  if (std::ranges::any_of(shape.slots, [](const Formula& size) { return size.integer() <= 0; })) return;
  FormulaIndex at;
  at.ndim = shape.ndim;
  for (int slot = 0; slot < kMaxDims;) {
    f(at);
    for (slot = 0; slot < kMaxDims && (at.slots[slot] = at.slots[slot] + 1).is(shape.slots[slot].real());
         ++slot)
      at.slots[slot] = 0;
  }
}

FormulaShape constant_shape(const Shape& shape) {
  return tabulated<1>(shape.size(),
                      [&](int slot) { return slot < shape.size() ? shape[shape.size() - 1 - slot] : 1; });
}

Shape known_shape(const FormulaShape& shape) {
  Shape sizes;
  for (int64_t slot = shape.ndim.integer(); slot-- > 0;) sizes.push_back(shape.slots[slot].integer());
  return sizes;
}

FormulaShape broadcast_shapes(FormulaCall& call, const FormulaShape& a, const FormulaShape& b) {
  return tabulated<1>(maximum(a.ndim, b.ndim), [&](int slot) {
    call.require(a.slots[slot] == b.slots[slot] || a.slots[slot] == 1 || b.slots[slot] == 1);
    return choose(a.slots[slot] == 1, b.slots[slot], a.slots[slot]);
  });
}

Formula broadcast_at(const FormulaTensor& tensor, const FormulaIndex& at) {
  return tensor(tabulated<0>(
      tensor.shape.ndim, [&](int slot) { return choose(tensor.shape.slots[slot] == 1, 0, at.slots[slot]); }));
}

}  // namespace detail
}  // namespace spmdcheck
