// An op of your own. Link this file into your tests, or build it as a plugin.

#include <spmdcheck/oracles/formula.h>
#include <spmdcheck/oracles/registry.h>

namespace {

using namespace spmdcheck;

// out[i] = scale * the sum of input[i, :]
Outputs row_sum(const OpCall& call) {
  const Tensor& input = call.input(0);
  if (input.ndim() != 2 || !is_floating(input.dtype())) throw OpError("input must be a matrix of floats");
  const int64_t columns = input.shape()[1];
  Tensor out({input.shape()[0]}, input.dtype());
  for (int64_t i = 0; i < input.numel(); ++i) {
    out.set(i / columns, out.get(i / columns) + call.attr<double>("scale") * input.get(i));
  }
  return {out};
}

// The same for every size, so that its rules can be proved.
void row_sum_formula(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Formula scale = call.number("scale");
  call.require(input.shape.ndim == 2);
  call.give({input.shape[0]}, [=](const FormulaIndex& i) {
    return scale * sum_to(input.shape[1], [=](const Formula& j) { return input({i[0], j}); });
  });
}

Sketch draw_row_sum(Choices& choices) {
  const TensorType input{choices.shape(/*min_ndim=*/2, /*max_ndim=*/2), choices.floating_dtype()};
  return {{input}, {{"scale", choices.real({1.0, -0.5, 3.0})}}};
}

const OpRegistration kRowSum({.name = "row_sum",
                              .inputs = {{"input"}},
                              .attrs = {{"scale", AttrKind::real, 1.0}},
                              .run = row_sum,
                              .draw = draw_row_sum,
                              .formula = row_sum_formula});

}  // namespace
