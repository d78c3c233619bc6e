// Ops that reach what the built-in ones do not: reductions, shape attributes, and faults in an op itself.

#include "spmdcheck/oracles/registry.h"

namespace {

using namespace spmdcheck;

/// A sum that keeps the reduced dims.
Outputs total(const OpCall& call) {
  const Tensor& input = call.input(0);
  const auto* one = std::get_if<int64_t>(call.attrs().find("dim"));
  const auto* many = std::get_if<Shape>(call.attrs().find("dim"));
  Shape kept = input.shape();
  if (one == nullptr && (many == nullptr || many->empty())) std::fill(kept.begin(), kept.end(), 1);
  for (int64_t dim : one != nullptr ? Shape{*one} : many != nullptr ? *many : Shape{})
    kept[wrap_dim(dim, input.ndim())] = 1;
  Tensor out(kept, input.dtype());
  for (int64_t i = 0; i < input.numel(); ++i) {
    const Shape at = coordinates(input.shape(), i);
    int64_t to = 0;
    for (int d = 0; d < kept.size(); ++d) to = to * kept[d] + at[d] % kept[d];
    out.set(to, out.get(to) + input.get(i));
  }
  return {out};
}

Sketch draw_total(Choices& choices) {
  const Shape shape = choices.shape(2);
  const auto dim =
      choices.one_of<AttrValue>({choices.dim_of(shape), Shape{0, shape.size() - 1}, std::monostate()});
  return {{TensorType{shape}}, {{"dim", dim}}};
}

Outputs view(const OpCall& call) {
  Tensor out(call.attr<Shape>("shape"), call.input(0).dtype());
  if (out.numel() != call.input(0).numel()) throw OpError("the sizes differ");
  out.copy(0, call.input(0), 0, out.numel());
  return {out};
}

Sketch draw_view(Choices& choices) {
  const Shape shape = choices.shape(2, 2);
  return {{TensorType{shape}}, {{"shape", Shape{numel(shape)}}}};
}

Outputs same(const OpCall& call) { return {call.input(0)}; }

Outputs needs_rows(const OpCall& call) {
  if (call.input(0).shape()[0] == 0) throw OpError("needs a row");
  return {call.input(0)};
}

Sketch draw_vector(Choices& choices) { return {{TensorType{{choices.size(1)}}}}; }

const OpRegistration kTotal({.name = "total",
                             .inputs = {{"input"}},
                             .attrs = {{"dim", AttrKind::dims}},
                             .run = total,
                             .draw = draw_total});

const OpRegistration kView({.name = "view",
                            .inputs = {{"input"}},
                            .attrs = {{"shape", AttrKind::output_shape}},
                            .run = view,
                            .draw = draw_view});

// Its generator always gives 8 ranks a row each, so only a second mesh axis can leave a rank with none.
const OpRegistration kNeedsRows(
    {.name = "needs_rows", .inputs = {{"input"}}, .run = needs_rows, .draw = [](Choices& choices) {
       return Sketch{{TensorType{{8, choices.size(1)}}}};
     }});

const OpRegistration kRejectsAll({.name = "rejects_all",
                                  .inputs = {{"input"}},
                                  .run = [](const OpCall&) -> Outputs { throw OpError("not today"); },
                                  .draw = draw_vector});

const OpRegistration kBuggy({.name = "buggy",
                             .inputs = {{"input"}},
                             .run = [](const OpCall& call) { return Outputs{call.input(5)}; },
                             .draw = draw_vector});

const OpRegistration kBadDraw(
    {.name = "bad_draw", .inputs = {{"input"}, {"other"}}, .run = same, .draw = draw_vector});

}  // namespace
