// Ops that pair up the elements of several tensors, after broadcasting them to one shape.

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

OutputTypes paired_types(const TypeCall& call) {
  return {{broadcast(call.input(0).shape, call.input(1).shape), promoted(call.input(0), call.input(1))}};
}

OutputTypes sub_types(const TypeCall& call) {
  require_not_bool(call.input(0), "input");
  require_not_bool(call.input(1), "other");
  return paired_types(call);
}

OutputTypes div_types(const TypeCall& call) {
  const TensorType out = paired_types(call)[0];
  return {{out.shape, floating_or_default(out.dtype)}};
}

constexpr auto kQuotient = [](auto a, auto b) { return a / b; };

// out[i] = f(input[i], other[i])
template <const auto& kF>
void paired(const OpCall& call, Outputs& out) {
  const Conformed input(call.input(0), out[0].type());
  const Conformed other(call.input(1), out[0].type());
  with_number(call, out[0].dtype(), [&]<class T>(T) {
    std::ranges::transform(input.values<T>(), other.values<T>(), out[0].values<T>().begin(), kF);
  });
  if (out[0].dtype() == DType::boolean) out[0] = rounded(std::move(out[0]));
}

// out[i] = mask[i] ? chosen[i] : rest[i]
void select(const Tensor& mask, const Tensor& chosen, const Tensor& rest, Tensor& out) {
  const Conformed condition(mask, {out.shape(), DType::boolean});
  const Conformed if_true(chosen, out.type());
  const Conformed if_false(rest, out.type());
  const std::span<const int64_t> flags = condition.values<int64_t>();
  for (int64_t i = 0; i < out.numel(); ++i) out.copy(i, (flags[i] != 0 ? if_true : if_false).tensor(), i);
}

OutputTypes where_types(const TypeCall& call) {
  require_dtype(call.input(0), "condition", DType::boolean);
  return {{broadcast(call.input(0).shape, broadcast(call.input(1).shape, call.input(2).shape)),
           promoted(call.input(1), call.input(2))}};
}

void where(const OpCall& call, Outputs& out) { select(call.input(0), call.input(1), call.input(2), out[0]); }

OutputTypes masked_fill_types(const TypeCall& call) {
  require_dtype(call.input(1), "mask", DType::boolean);
  require_holds(call.input(0).dtype, call.attr<double>("value"));
  return {{broadcast(call.input(1).shape, call.input(0).shape), call.input(0).dtype}};
}

void masked_fill(const OpCall& call, Outputs& out) {
  select(call.input(1), scalar_tensor(call.attr<double>("value"), out[0].dtype()), call.input(0), out[0]);
}

/// Of an optimiser's steps, whose operands are floats of one dtype.
OutputTypes step_types(const TypeCall& call) {
  TensorType out = call.input(0);
  require_floating(out, "input");
  for (const TensorType* operand : call.inputs()) {
    require_dtype(*operand, "an operand", out.dtype, "input");
    out.shape = broadcast(out.shape, operand->shape);
  }
  return {out};
}

// out = input + weight * (end - input)
void lerp(const OpCall& call, Outputs& out) {
  const Conformed input(call.input(0), out[0].type());
  const Conformed end(call.input(1), out[0].type());
  with_real(call, [&]<class T>(T) {
    std::ranges::transform(input.values<T>(), end.values<T>(), out[0].values<T>().begin(),
                           [weight = call.attr<double>("weight")](T a, T b) { return a + weight * (b - a); });
  });
}

// out = input + f(value * tensor1, tensor2)
template <const auto& kF>
void add_scaled(const OpCall& call, Outputs& out) {
  const Conformed input(call.input(0), out[0].type());
  const Conformed first(call.input(1), out[0].type());
  const Conformed second(call.input(2), out[0].type());
  const double value = call.attr<double>("value");
  with_real(call, [&]<class T>(T) {
    for (int64_t i = 0; i < out[0].numel(); ++i)
      out[0].values<T>()[i] = input.values<T>()[i] + kF(value * first.values<T>()[i], second.values<T>()[i]);
  });
}

Sketch draw_pair_of(Choices& choices, DType first, DType second) {
  Broadcaster shapes(choices, choices.shape());
  return {{TensorType{shapes.operand(), first}, TensorType{shapes.last_operand(), second}}};
}

Sketch draw_pair(Choices& choices) {
  const DType first = choices.dtype();
  return draw_pair_of(choices, first, draw_mostly(choices, first, choices.dtype()));
}

Sketch draw_sub(Choices& choices) {
  const DType first = draw_numeric_dtype(choices);
  return draw_pair_of(choices, first, draw_mostly(choices, first, draw_numeric_dtype(choices)));
}

Sketch draw_where(Choices& choices) {
  const DType first = choices.dtype();
  const DType second = draw_mostly(choices, first, choices.dtype());
  Broadcaster shapes(choices, choices.shape());
  return {{TensorType{shapes.operand(), DType::boolean}, TensorType{shapes.operand(), first},
           TensorType{shapes.last_operand(), second}}};
}

Sketch draw_lerp(Choices& choices) {
  const DType dtype = choices.floating_dtype();
  Sketch sketch = draw_pair_of(choices, dtype, dtype);
  sketch.attrs.set("weight", choices.real({0.25, 0, 1, 0.75, 2, -1}));
  return sketch;
}

Sketch draw_add_scaled(Choices& choices) {
  const DType dtype = choices.floating_dtype();
  Broadcaster shapes(choices, choices.shape());
  return {{TensorType{shapes.operand(), dtype}, TensorType{shapes.operand(), dtype},
           TensorType{shapes.last_operand(), dtype}},
          {{"value", draw_scalar(choices)}}};
}

Sketch draw_masked_fill(Choices& choices) {
  const DType dtype = choices.dtype();
  Sketch sketch = draw_pair_of(choices, dtype, DType::boolean);
  sketch.attrs.set("value", draw_fill(choices, dtype));
  return sketch;
}

}  // namespace

std::vector<Op> broadcasting_ops() {
  const std::vector<InputSpec> pair = {{"input"}, {"other"}};
  const std::vector<InputSpec> extremes = {unbounded("input"), unbounded("other")};
  return {
      {.name = "add",
       .inputs = {logits("input"), logits("other")},
       .types = paired_types,
       .compute = paired<plus>,
       .draw = draw_pair,
       .formula = elementwise_formula},
      {.name = "sub",
       .inputs = pair,
       .types = sub_types,
       .compute = paired<minus>,
       .draw = draw_sub,
       .formula = elementwise_formula},
      {.name = "mul",
       .inputs = pair,
       .types = paired_types,
       .compute = paired<times>,
       .draw = draw_pair,
       .formula = elementwise_formula},
      {.name = "div",
       .inputs = {{"input"}, {"other", Domain::nonzero}},
       .types = div_types,
       .compute = paired<kQuotient>,
       .draw = draw_pair,
       .formula = elementwise_formula},
      {.name = "maximum",
       .inputs = extremes,
       .types = paired_types,
       .compute = paired<greater_of>,
       .draw = draw_pair,
       .selects = always,
       .formula = elementwise_formula},
      {.name = "minimum",
       .inputs = extremes,
       .types = paired_types,
       .compute = paired<lesser_of>,
       .draw = draw_pair,
       .selects = always,
       .formula = elementwise_formula},
      {.name = "lerp",
       .inputs = {finite_input("input"), finite_input("end")},
       .attrs = {{"weight", AttrKind::real}},
       .types = step_types,
       .compute = lerp,
       .draw = draw_lerp,
       .formula = elementwise_formula},
      {.name = "addcmul",
       .inputs = {{"input"}, {"tensor1"}, {"tensor2"}},
       .attrs = {{"value", AttrKind::real, 1.0}},
       .types = step_types,
       .compute = add_scaled<times>,
       .draw = draw_add_scaled,
       .formula = elementwise_formula},
      {.name = "addcdiv",
       .inputs = {{"input"}, {"tensor1"}, {"tensor2", Domain::nonzero}},
       .attrs = {{"value", AttrKind::real, 1.0}},
       .types = step_types,
       .compute = add_scaled<kQuotient>,
       .draw = draw_add_scaled,
       .formula = elementwise_formula},
      {.name = "where",
       .inputs = {{"condition", Domain::mask}, unbounded("input"), unbounded("other")},
       .types = where_types,
       .compute = where,
       .draw = draw_where,
       .selects = always,
       .formula = formulas::where},
      {.name = "masked_fill",
       .inputs = {unbounded("input"), {"mask", Domain::mask}},
       .attrs = {{"value", AttrKind::real}},
       .types = masked_fill_types,
       .compute = masked_fill,
       .draw = draw_masked_fill,
       .selects = always,
       .formula = formulas::masked_fill},
  };
}

}  // namespace spmdcheck::detail
