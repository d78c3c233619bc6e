// Ops on single elements whose oracle cannot be run on symbols, or asks more than broadcasting does.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {

void activation(FormulaCall& call) {
  call.require(call.input(0).shape.equals(call.input(call.op().inputs.size() - 1).shape));
  elementwise_formula(call);
}

void where(FormulaCall& call) {
  const FormulaTensor condition = call.input(0);
  const FormulaTensor input = call.input(1);
  const FormulaTensor other = call.input(2);
  call.give(
      broadcast_shapes(call, condition.shape, broadcast_shapes(call, input.shape, other.shape)),
      [=](Index i) {
        return choose(broadcast_at(condition, i), broadcast_at(input, i), broadcast_at(other, i));
      },
      input.is_bool && other.is_bool);
}

void masked_fill(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor mask = call.input(1);
  const Formula value = held_by(call, 0, call.number("value"));
  call.give(
      broadcast_shapes(call, input.shape, mask.shape),
      [=](Index i) { return choose(broadcast_at(mask, i), value, broadcast_at(input, i)); }, input.is_bool);
}

void item(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  for (const Formula& size : input.shape.slots) call.require(size == 1);
  call.give({}, input.element, input.is_bool);
}

void to(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const DType dtype = dtype_named(call.text("dtype")).value_or(DType::float64);
  const Formula truncates = call.is_floating(0) && !spmdcheck::is_floating(dtype);
  const auto element = [=](Index i) {
    const Formula x = input(i);
    return dtype == DType::boolean ? x != 0 : choose(truncates, choose(x < 0, -floored(-x), floored(x)), x);
  };
  call.give(input.shape, element, dtype == DType::boolean);
}

void bucketize(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor boundaries = call.input(1);
  const Formula right = call.number("right");
  call.require(boundaries.shape.ndim == 1);
  call.require_each(boundaries.shape, boundaries.shape,
                    [=](Index i, Index j) { return implies(i[0] < j[0], boundaries(i) <= boundaries(j)); });
  call.give(input.shape, [=](Index i) {
    return sum_to(boundaries.shape[-1], [=](Position j) {
      const Formula boundary = boundaries({j});
      const Formula value = input(i);
      return boundary < value || (right && boundary == value);
    });
  });
}

}  // namespace spmdcheck::detail::formulas
