// Ops that order each lane of a tensor, and their gradients.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {
namespace {

/// The indices, after the values if the op has two outputs. Of equal keys, the earlier comes first.
void give_in_order(FormulaCall& call, const FormulaShape& shape, const Formula& descending) {
  const FormulaTensor input = call.input(0);
  const Formula dim = call.dim();
  const auto origin = [=](Index i) {
    return floored(sum_to(input.shape[dim], [=](Position j) {
      const Formula key = input(i.with(dim, j));
      const Formula place = sum_to(input.shape[dim], [=](Position other) {
        const Formula rival = input(i.with(dim, other));
        return choose(rival == key, other < j, choose(descending, key < rival, rival < key));
      });
      return choose(place == i[dim], j, 0);
    }));
  };
  if (call.op().outputs.size() == 2)
    call.give(shape, [=](Index i) { return input(i.with(dim, origin(i))); }, input.is_bool);
  call.give(shape, origin);
}

/// Each lane of the second input names different positions along `dim` of that shape.
void require_picks(FormulaCall& call, const FormulaShape& shape, const Formula& dim) {
  const FormulaTensor indices = call.input(1);
  call.require(call.input(0).shape.equals(indices.shape));
  require_in_range(call, indices, shape[dim]);
  call.require_each(indices.shape, {indices.shape[dim]}, [=](Index i, Index j) {
    return i[dim] == j[0] || indices(i) != indices(i.with(dim, j[0]));
  });
}

}  // namespace

void topk(FormulaCall& call) {
  const FormulaShape& input = call.input(0).shape;
  const Formula dim = call.dim();
  const Formula k = call.number("k");
  call.require(0 <= k && k <= input[dim]);
  give_in_order(call, input.with(dim, choose(input.ndim == 0, 1, k)), call.number("largest"));
}

void sort(FormulaCall& call) { give_in_order(call, call.input(0).shape, call.number("descending")); }

void topk_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const FormulaTensor indices = call.input(1);
  const FormulaShape& shape = call.input(2).shape;
  const Formula dim = call.dim("dim", shape.ndim);
  const Reduction sum = sum_for(call, grad);
  require_picks(call, shape, dim);
  call.require(indices.shape.equals(shape.with(dim, minimum(indices.shape[dim], shape[dim]))));
  const auto element = [=](Index i) {
    return combined(
        sum, 1, 0,
        fold_where(
            sum, {indices.shape[dim]}, [=](Index j) { return indices(i.with(dim, j[0])) == i[dim]; },
            [=](Index j) { return grad(i.with(dim, j[0])); }));
  };
  call.give(shape, element, grad.is_bool);
}

// The indices of a lane name every position once.
void sort_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const FormulaTensor indices = call.input(1);
  const Formula dim = call.dim();
  require_picks(call, grad.shape, dim);
  const auto element = [=](Index i) {
    const Formula from = sum_to(indices.shape[dim],
                                [=](Position j) { return choose(indices(i.with(dim, j)) == i[dim], j, 0); });
    return grad(i.with(dim, floored(from)));
  };
  call.give(grad.shape, element, grad.is_bool);
}

}  // namespace spmdcheck::detail::formulas
