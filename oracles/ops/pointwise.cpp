// Ops that map each element of one tensor on its own.

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"
#include "spmdcheck/oracles/scalar/casts.h"

namespace spmdcheck::detail {
namespace {

// out[i] = f(input[i])
template <class F>
Outputs mapped(const Tensor& input, DType dtype, const F& f) {
  Tensor out = input.dtype() == dtype ? input : cast(input, dtype);
  with_storage_type(dtype, [&]<class T>(T) {
    for (T& value : out.values<T>()) value = static_cast<T>(f(value));
  });
  return outputs(std::move(out));
}

template <class F>
Outputs mapped_numbers(const OpCall& call, const F& f) {
  require_not_bool(call.input(0), "input");
  return mapped(call.input(0), call.input(0).dtype(), f);
}

Outputs neg(const OpCall& call) {
  return mapped_numbers(call, []<class T>(T x) { return times(x, T{-1}); });
}

Outputs abs(const OpCall& call) {
  return mapped_numbers(call, []<class T>(T x) { return std::signbit(x) ? times(x, T{-1}) : x; });
}

Outputs relu(const OpCall& call) {
  return mapped_numbers(call, []<class T>(T x) { return greater_of(x, T{0}); });
}

Outputs exp(const OpCall& call) {
  return mapped(call.input(0), floating_or_default(call.input(0).dtype()),
                [](auto x) { return std::exp(x); });
}

Outputs clone(const OpCall& call) { return outputs(call.input(0)); }

Outputs ones_like(const OpCall& call) {
  return mapped(call.input(0), call.input(0).dtype(), [](auto /*x*/) { return 1; });
}

template <class F>
Outputs with_scalar(const OpCall& call, const F& f) {
  const double other = call.attr<double>("other");
  return mapped(call.input(0), promoted(call.input(0).dtype(), other),
                [&]<class T>(T x) { return f(x, static_cast<T>(other)); });
}

Outputs add_scalar(const OpCall& call) { return with_scalar(call, plus); }
Outputs mul_scalar(const OpCall& call) { return with_scalar(call, times); }

// out = minimum(maximum(input, min), max)
Outputs clamp(const OpCall& call) {
  const auto* low = std::get_if<double>(call.attrs().find("min"));
  const auto* high = std::get_if<double>(call.attrs().find("max"));
  if (low == nullptr && high == nullptr) throw OpError("it needs min, max or both");
  DType dtype = call.input(0).dtype();
  for (const double* bound : {low, high}) dtype = bound != nullptr ? promoted(dtype, *bound) : dtype;
  return mapped(call.input(0), dtype, [&]<class T>(T x) {
    if (low != nullptr) x = greater_of(x, static_cast<T>(*low));
    return high != nullptr ? lesser_of(x, static_cast<T>(*high)) : x;
  });
}

DType target_dtype(const OpCall& call) {
  const auto& name = call.attr<std::string>("dtype");
  if (const auto dtype = dtype_named(name)) return *dtype;
  throw OpError(unknown_name("dtype", name, names_of(kDTypes)));
}

Outputs to(const OpCall& call) { return outputs(cast(call.input(0), target_dtype(call))); }

/// A rank's term may saturate, so long as the value that it is part of does not.
void whole_to(const OpCall& call) {
  const Tensor& input = call.input(0);
  const DType dtype = target_dtype(call);
  if (!is_floating(input.dtype()) || is_floating(dtype) || dtype == DType::boolean) return;
  for (double value : input.values<double>()) {
    if (!fits_int64(value)) throw OpError("input has a value that no integer can hold");
  }
}

Sketch draw_numbers(Choices& choices) { return {{TensorType{choices.shape(), draw_numeric_dtype(choices)}}}; }

Sketch draw_with_scalar(Choices& choices) {
  return {draw_any_tensor(choices).inputs, {{"other", draw_scalar(choices)}}};
}

Sketch draw_clamp(Choices& choices) {
  Sketch sketch = draw_any_tensor(choices);
  const int64_t bounds = choices.option(3);  // Both, min alone or max alone.
  if (bounds != 2) {
    sketch.attrs.set("min", choices.real({-1, 0, 1, 0.5, -2.5}));
  } else {
    choices.skip();
  }
  if (bounds != 1) {
    sketch.attrs.set("max", draw_scalar(choices));
  } else {
    choices.skip();
  }
  return sketch;
}

Sketch draw_to(Choices& choices) {
  return {draw_any_tensor(choices).inputs, {{"dtype", std::string(name_of(choices.dtype()))}}};
}

}  // namespace

std::vector<Op> pointwise_ops() {
  const std::vector<InputSpec> input = {{"input"}};
  const std::vector<InputSpec> any_size = {unbounded("input")};
  const AttrSpec other{"other", AttrKind::real};
  return {
      {.name = "neg", .inputs = any_size, .run = neg, .draw = draw_numbers, .selects = always},
      {.name = "abs", .inputs = any_size, .run = abs, .draw = draw_numbers, .selects = always},
      {.name = "relu", .inputs = any_size, .run = relu, .draw = draw_numbers, .selects = always},
      {.name = "exp", .inputs = any_size, .run = exp, .draw = draw_any_tensor},
      {.name = "clone", .inputs = any_size, .run = clone, .draw = draw_any_tensor, .copies = true},
      {.name = "ones_like", .inputs = input, .run = ones_like, .draw = draw_any_tensor, .copies = true},
      {.name = "add_scalar", .inputs = input, .attrs = {other}, .run = add_scalar, .draw = draw_with_scalar},
      {.name = "mul_scalar", .inputs = input, .attrs = {other}, .run = mul_scalar, .draw = draw_with_scalar},
      {.name = "clamp",
       .inputs = any_size,
       .attrs = {{"min", AttrKind::optional_real, AttrValue{}},
                 {"max", AttrKind::optional_real, AttrValue{}}},
       .run = clamp,
       .draw = draw_clamp,
       .selects = always},
      {.name = "to",
       .inputs = input,
       .attrs = {{"dtype", AttrKind::text}},
       .run = to,
       .draw = draw_to,
       .check_whole = whole_to,
       .selects = always},
  };
}

}  // namespace spmdcheck::detail
