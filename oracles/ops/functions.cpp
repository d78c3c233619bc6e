// Real functions of each element: roots, sines and activations.

#include <numbers>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

// out[i] = f(input[i])
template <const auto& kF>
void map(const OpCall& call, Outputs& out) {
  cast(call.input(0), out[0]);
  with_real(call,
            [&]<class T>(T) { std::ranges::transform(out[0].values<T>(), out[0].values<T>().begin(), kF); });
}

// grad_input[i] = grad[i] * slope(input[i])
template <const auto& kSlope>
void backward(const OpCall& call, Outputs& out) {
  with_real(call, [&]<class T>(T) {
    std::ranges::transform(call.input(0).values<T>(), call.input(1).values<T>(), out[0].values<T>().begin(),
                           [](T grad, T x) { return grad * kSlope(x); });
  });
}

constexpr auto kRsqrt = [](auto x) { return 1 / sqrt_of(x); };
constexpr auto kReciprocal = [](auto x) { return 1 / x; };
constexpr auto kSin = [](auto x) { return calculate(Operation::sin, x); };
constexpr auto kCos = [](auto x) { return calculate(Operation::cos, x); };

constexpr auto kSilu = [](auto x) { return x / (1 + exp_of(-x)); };
constexpr auto kSiluSlope = [](auto x) {
  const auto sigmoid = 1 / (1 + exp_of(-x));
  return sigmoid * (1 + x * (1 - sigmoid));
};

constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
/// sqrt(2 / pi), and the cubic term of the approximation by tanh.
constexpr double kSteepness = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubic = 0.044715;

constexpr auto kNormalCdf = [](auto x) { return 0.5 * (1 + calculate(Operation::erf, x * kRootOfHalf)); };
constexpr auto kGelu = [](auto x) { return x * kNormalCdf(x); };
constexpr auto kGeluSlope = [](auto x) {
  return kNormalCdf(x) + x * exp_of(-0.5 * x * x) * (kSteepness / 2);
};

constexpr auto kTanhOfCubic = [](auto x) {
  return calculate(Operation::tanh, kSteepness * (x + kCubic * x * x * x));
};
constexpr auto kTanhGelu = [](auto x) { return 0.5 * x * (1 + kTanhOfCubic(x)); };
constexpr auto kTanhGeluSlope = [](auto x) {
  const auto t = kTanhOfCubic(x);
  return 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * kSteepness * (1 + 3 * kCubic * x * x);
};

bool is_by_tanh(const Attrs& attrs) {
  const auto* name = std::get_if<std::string>(attrs.find("approximate"));
  if (name != nullptr && *name != "none" && *name != "tanh")
    throw OpError(unknown_name("approximation", *name, {"none", "tanh"}));
  return name != nullptr && *name == "tanh";
}

void gelu(const OpCall& call, Outputs& out) {
  is_by_tanh(call.attrs()) ? map<kTanhGelu>(call, out) : map<kGelu>(call, out);
}

void gelu_backward(const OpCall& call, Outputs& out) {
  is_by_tanh(call.attrs()) ? backward<kTanhGeluSlope>(call, out) : backward<kGeluSlope>(call, out);
}

/// The input is the last tensor, after any gradient.
OutputTypes activation_types(const TypeCall& call) {
  const TensorType& input = *call.inputs().back();
  require_floating(input, "input");
  require_shape(call.input(0), "grad", input.shape, "input");
  require_dtype(call.input(0), "grad", input.dtype, "input");
  is_by_tanh(call.attrs());
  return {input};
}

Op function(const char* name, InputSpec input, void (*compute)(const OpCall&, Outputs&)) {
  return {.name = name,
          .inputs = {std::move(input)},
          .types = floating_types,
          .compute = compute,
          .draw = draw_any_tensor,
          .formula = elementwise_formula};
}

Op activation(const std::string& name, void (*compute)(const OpCall&, Outputs&),
              bool has_approximation = false) {
  Op op{.name = name,
        .inputs = {finite_input("input")},
        .types = activation_types,
        .compute = compute,
        .draw = {},
        .formula = formulas::activation};
  if (name.ends_with("_backward")) {
    op.inputs.insert(op.inputs.begin(), {"grad"});
    op.outputs = {"grad_input"};
  }
  if (has_approximation) op.attrs = {{"approximate", AttrKind::text, std::string("none")}};
  op.draw = [count = op.inputs.size(), has_approximation](Choices& choices) {
    Sketch sketch{{count, TensorType{choices.shape(), choices.floating_dtype()}}};
    if (has_approximation) sketch.attrs.set("approximate", std::string(choices.one_of({"none", "tanh"})));
    return sketch;
  };
  return op;
}

}  // namespace

std::vector<Op> functions_ops() {
  const InputSpec radicand{.name = "input", .domain = Domain::positive, .specials = {HUGE_VAL}};
  return {
      function("sqrt", radicand, map<sqrt_of>),
      function("rsqrt", radicand, map<kRsqrt>),
      function("reciprocal", {"input", Domain::nonzero}, map<kReciprocal>),
      function("sin", {"input"}, map<kSin>),
      function("cos", {"input"}, map<kCos>),
      activation("silu", map<kSilu>),
      activation("silu_backward", backward<kSiluSlope>),
      activation("gelu", gelu, /*has_approximation=*/true),
      activation("gelu_backward", gelu_backward, /*has_approximation=*/true),
  };
}

}  // namespace spmdcheck::detail
