// Ops that pair up the elements of several tensors, after broadcasting them to one shape.

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/ops/common/views.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"
#include "spmdcheck/oracles/scalar/casts.h"

namespace spmdcheck::detail {
namespace {

// out[i] = f(input[i], other[i])
template <class T, class F>
Outputs paired_as(const OpCall& call, DType dtype, const F& f) {
  Tensor out(broadcast(call.input(0).shape(), call.input(1).shape()), dtype);
  const Conformed input(call.input(0), out.shape(), dtype);
  const Conformed other(call.input(1), out.shape(), dtype);
  const std::span<const T> left = input.values<T>();
  std::transform(left.begin(), left.end(), other.values<T>().begin(), out.values<T>().begin(), f);
  return outputs(dtype == DType::boolean ? rounded(std::move(out)) : std::move(out));
}

template <class F>
Outputs paired(const OpCall& call, const F& f) {
  const DType dtype = promoted(call.input(0), call.input(1));
  return with_storage_type(dtype, [&]<class T>(T) { return paired_as<T>(call, dtype, f); });
}

Outputs add(const OpCall& call) { return paired(call, plus); }
Outputs mul(const OpCall& call) { return paired(call, times); }
Outputs maximum(const OpCall& call) { return paired(call, greater_of); }
Outputs minimum(const OpCall& call) { return paired(call, lesser_of); }

Outputs sub(const OpCall& call) {
  require_not_bool(call.input(0), "input");
  require_not_bool(call.input(1), "other");
  return paired(call, minus);
}

Outputs div(const OpCall& call) {
  return paired_as<double>(call, floating_or_default(promoted(call.input(0), call.input(1))), std::divides());
}

// out[i] = mask[i] ? chosen[i] : rest[i]
Outputs selected(const Tensor& mask, const Tensor& chosen, const Tensor& rest, DType dtype) {
  Tensor out(broadcast(mask.shape(), broadcast(chosen.shape(), rest.shape())), dtype);
  const Conformed condition(mask, out.shape(), DType::boolean);
  const Conformed if_true(chosen, out.shape(), dtype);
  const Conformed if_false(rest, out.shape(), dtype);
  const std::span<const int64_t> flags = condition.values<int64_t>();
  for (int64_t i = 0; i < out.numel(); ++i) out.copy(i, (flags[i] != 0 ? if_true : if_false).tensor(), i);
  return outputs(std::move(out));
}

Outputs where(const OpCall& call) {
  require_dtype(call.input(0), "condition", DType::boolean);
  return selected(call.input(0), call.input(1), call.input(2), promoted(call.input(1), call.input(2)));
}

Outputs masked_fill(const OpCall& call) {
  const Tensor& input = call.input(0);
  require_dtype(call.input(1), "mask", DType::boolean);
  return selected(call.input(1), scalar_tensor(call.attr<double>("value"), input.dtype()), input,
                  input.dtype());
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
      {.name = "add", .inputs = {logits("input"), logits("other")}, .run = add, .draw = draw_pair},
      {.name = "sub", .inputs = pair, .run = sub, .draw = draw_sub},
      {.name = "mul", .inputs = pair, .run = mul, .draw = draw_pair},
      {.name = "div", .inputs = {{"input"}, {"other", Domain::nonzero}}, .run = div, .draw = draw_pair},
      {.name = "maximum", .inputs = extremes, .run = maximum, .draw = draw_pair, .selects = always},
      {.name = "minimum", .inputs = extremes, .run = minimum, .draw = draw_pair, .selects = always},
      {.name = "where",
       .inputs = {{"condition", Domain::mask}, unbounded("input"), unbounded("other")},
       .run = where,
       .draw = draw_where,
       .selects = always},
      {.name = "masked_fill",
       .inputs = {unbounded("input"), {"mask", Domain::mask}},
       .attrs = {{"value", AttrKind::real}},
       .run = masked_fill,
       .draw = draw_masked_fill,
       .selects = always},
  };
}

}  // namespace spmdcheck::detail
