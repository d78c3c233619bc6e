// Ops that map each element of one tensor on its own.

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

OutputTypes numeric_types(const TypeCall& call) {
  require_not_bool(call.input(0), "input");
  return like_input(call);
}

/// Every attribute that is a number takes part in the dtype.
OutputTypes promoted_types(const TypeCall& call) {
  TensorType out = call.input(0);
  for (const auto& [name, value] : call.attrs()) {
    if (const auto* scalar = std::get_if<double>(&value)) out.dtype = promoted(out.dtype, *scalar);
  }
  return {out};
}

// out[i] = f(input[i])
template <class F>
void map(const OpCall& call, Outputs& out, const F& f) {
  cast(call.input(0), out[0]);
  with_number(call, out[0].dtype(), [&]<class T>(T) {
    for (T& value : out[0].values<T>()) value = f(value);
  });
}

void neg(const OpCall& call, Outputs& out) {
  map(call, out, []<class T>(T x) { return times(x, T{-1}); });
}

void abs(const OpCall& call, Outputs& out) { map(call, out, abs_of); }

void relu(const OpCall& call, Outputs& out) {
  map(call, out, []<class T>(T x) { return greater_of(x, T{0}); });
}

void exp(const OpCall& call, Outputs& out) {
  cast(call.input(0), out[0]);
  with_real(call, [&]<class T>(T) {
    std::ranges::transform(out[0].values<T>(), out[0].values<T>().begin(), exp_of);
  });
}

void ones_like(const OpCall& call, Outputs& out) {
  map(call, out, []<class T>(T) { return T{1}; });
}

template <const auto& kF>
void with_scalar(const OpCall& call, Outputs& out) {
  const double other = call.attr<double>("other");
  map(call, out, [&]<class T>(T x) { return kF(x, static_cast<T>(other)); });
}

void div_scalar(const OpCall& call, Outputs& out) {
  cast(call.input(0), out[0]);
  with_real(call, [&]<class T>(T) {
    for (T& value : out[0].values<T>()) value = value / call.attr<double>("other");
  });
}

OutputTypes pow_types(const TypeCall& call) {
  OutputTypes types = promoted_types(call);
  if (!is_floating(types[0].dtype) && call.attr<double>("exponent") < 0)
    throw OpError("an integer has no negative integer power");
  return types;
}

void pow(const OpCall& call, Outputs& out) {
  const double exponent = call.attr<double>("exponent");
  map(call, out, [&]<class T>(T x) {
    if constexpr (std::is_integral_v<T>) {
      T power = 1;
      for (auto rest = static_cast<uint64_t>(exponent); rest > 0; rest /= 2, x = times(x, x))
        power = rest % 2 == 1 ? times(power, x) : power;
      return power;
    } else {
      // The two roots are as sqrt has them, at -inf too.
      const T root = std::abs(exponent) == 0.5 ? sqrt_of(x) : T{0};
      return exponent == 0.5 ? root : exponent == -0.5 ? 1 / root : calculate(Operation::power, x, exponent);
    }
  });
}

OutputTypes item_types(const TypeCall& call) {
  if (numel(call.input(0).shape) != 1)
    throw OpError("input has shape " + to_string(call.input(0).shape) + ", and needs one element");
  return {{{}, call.input(0).dtype}};
}

const double* bound(const Attrs& attrs, std::string_view name) {
  return std::get_if<double>(attrs.find(name));
}

OutputTypes clamp_types(const TypeCall& call) {
  if (bound(call.attrs(), "min") == nullptr && bound(call.attrs(), "max") == nullptr)
    throw OpError("it needs min, max or both");
  return promoted_types(call);
}

// out = minimum(maximum(input, min), max)
void clamp(const OpCall& call, Outputs& out) {
  const double* low = bound(call.attrs(), "min");
  const double* high = bound(call.attrs(), "max");
  map(call, out, [&]<class T>(T x) {
    if (low != nullptr) x = greater_of(x, static_cast<T>(*low));
    return high != nullptr ? lesser_of(x, static_cast<T>(*high)) : x;
  });
}

DType target_dtype(const Attrs& attrs) {
  const auto& name = attrs.get<std::string>("dtype");
  if (const auto dtype = dtype_named(name)) return *dtype;
  throw OpError(unknown_name("dtype", name, names_of(kDTypes)));
}

OutputTypes to_types(const TypeCall& call) { return {{call.input(0).shape, target_dtype(call.attrs())}}; }

void to(const OpCall& call, Outputs& out) {
  if (!is_floating(out[0].dtype())) require_known_values(call);
  cast(call.input(0), out[0]);
}

/// A rank's term may saturate, so long as the value that it is part of does not.
void whole_to(const OpCall& call) {
  const Tensor& input = call.input(0);
  const DType dtype = target_dtype(call.attrs());
  if (!is_floating(input.dtype()) || is_floating(dtype) || dtype == DType::boolean) return;
  for (double value : input.values<double>()) {
    if (!fits_int64(value)) throw OpError("input has a value that no integer can hold");
  }
}

Sketch draw_numbers(Choices& choices) { return {{TensorType{choices.shape(), draw_numeric_dtype(choices)}}}; }

Sketch draw_with_scalar(Choices& choices) {
  return {draw_any_tensor(choices).inputs, {{"other", draw_scalar(choices)}}};
}

Sketch draw_divisor(Choices& choices) {
  Sketch sketch = draw_any_tensor(choices);
  sketch.attrs.set("other", choices.real({2, 1, -1, 0.5, -2.5, 3}));
  return sketch;
}

Sketch draw_pow(Choices& choices) {
  const TensorType input{choices.shape(), choices.dtype()};
  const double exponent = choices.real({2, 0, 1, 3, 0.5, -0.5, -1, -2});
  return {{input},
          {{"exponent", is_floating(promoted(input.dtype, exponent)) ? exponent : std::abs(exponent)}}};
}

Sketch draw_item(Choices& choices) {
  TensorType input{{}, choices.dtype()};
  for (int ndim = choices.ndim(); ndim > 0; --ndim) input.shape.push_back(1);
  return {{input}};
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
      {.name = "neg",
       .inputs = any_size,
       .types = numeric_types,
       .compute = neg,
       .draw = draw_numbers,
       .selects = always,
       .formula = elementwise_formula},
      {.name = "abs",
       .inputs = any_size,
       .types = numeric_types,
       .compute = abs,
       .draw = draw_numbers,
       .selects = always,
       .formula = elementwise_formula},
      {.name = "relu",
       .inputs = any_size,
       .types = numeric_types,
       .compute = relu,
       .draw = draw_numbers,
       .selects = always,
       .formula = elementwise_formula},
      {.name = "exp",
       .inputs = any_size,
       .types = floating_types,
       .compute = exp,
       .draw = draw_any_tensor,
       .formula = elementwise_formula},
      {.name = "clone",
       .inputs = any_size,
       .types = like_input,
       .compute = copy_input,
       .draw = draw_any_tensor,
       .copies = true,
       .formula = elementwise_formula},
      {.name = "ones_like",
       .inputs = input,
       .types = like_input,
       .compute = ones_like,
       .draw = draw_any_tensor,
       .copies = true,
       .formula = elementwise_formula},
      {.name = "add_scalar",
       .inputs = input,
       .attrs = {other},
       .types = promoted_types,
       .compute = with_scalar<plus>,
       .draw = draw_with_scalar,
       .formula = elementwise_formula},
      {.name = "mul_scalar",
       .inputs = input,
       .attrs = {other},
       .types = promoted_types,
       .compute = with_scalar<times>,
       .draw = draw_with_scalar,
       .formula = elementwise_formula},
      {.name = "div_scalar",
       .inputs = input,
       .attrs = {other},
       .types = floating_types,
       .compute = div_scalar,
       .draw = draw_divisor,
       .formula = elementwise_formula},
      {.name = "pow",
       .inputs = input,
       .attrs = {{"exponent", AttrKind::real}},
       .types = pow_types,
       .compute = pow,
       .draw = draw_pow,
       .formula = elementwise_formula},
      {.name = "item",
       .inputs = any_size,
       .types = item_types,
       .compute = copy_input,
       .draw = draw_item,
       .copies = true,
       .formula = formulas::item},
      {.name = "clamp",
       .inputs = any_size,
       .attrs = {{"min", AttrKind::optional_real, AttrValue{}},
                 {"max", AttrKind::optional_real, AttrValue{}}},
       .types = clamp_types,
       .compute = clamp,
       .draw = draw_clamp,
       .selects = always,
       .formula = elementwise_formula},
      {.name = "to",
       .inputs = input,
       .attrs = {{"dtype", AttrKind::text}},
       .types = to_types,
       .compute = to,
       .draw = draw_to,
       .check_whole = whole_to,
       .selects = always,
       .formula = formulas::to},
  };
}

}  // namespace spmdcheck::detail
