// Ops that scale a tensor by its own statistics, and their gradients.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"

namespace spmdcheck::detail {
namespace {

/// An [N, C, ...] tensor as N * C runs of `length` elements. [N, C] has one element in each.
struct Instances {
  explicit Instances(const Tensor& input) {
    require_floating(input, "input");
    require_ndim(input, "input", 2, kMaxDims);
    stats = {input.shape()[0], input.shape()[1]};
    channels = {input.shape()[1]};
    length = Lanes(input.shape(), 1).inner;
  }

  std::span<const double> of(const Tensor& tensor, int64_t i) const {
    return tensor.values<double>().subspan(i * length, length);
  }
  std::span<double> of(Tensor& tensor, int64_t i) const {
    return tensor.values<double>().subspan(i * length, length);
  }

  Shape stats;
  Shape channels;
  int64_t length;
};

// out = (input - mean) * rstd * weight + bias, where rstd = 1 / sqrt(biased variance + eps)
Outputs instance_norm(const OpCall& call) {
  const Tensor& input = call.input(0);
  const Tensor* weight = call.optional_input(1);
  const Tensor* bias = call.optional_input(2);
  const double eps = call.attr<double>("eps");
  const Instances instances(input);
  require_floats(weight, "weight", instances.channels);
  require_floats(bias, "bias", instances.channels);
  if (instances.length == 0 && numel(instances.stats) > 0) {
    throw OpError(fmt::format("input {} has empty instances, which have no mean", to_string(input.shape())));
  }

  Tensor out = input;
  Tensor mean(instances.stats, (weight != nullptr ? weight : bias != nullptr ? bias : &input)->dtype());
  Tensor rstd = mean;
  for (int64_t i = 0; i < mean.numel(); ++i) {
    const int64_t channel = i % instances.channels[0];
    const std::span<double> instance = instances.of(out, i);
    const auto [centre, scale] = standardize_in_place(instance, eps);
    mean.set(i, centre);
    rstd.set(i, scale);
    for (double& value : instance)
      value =
          value * (weight != nullptr ? weight->get(channel) : 1) + (bias != nullptr ? bias->get(channel) : 0);
  }
  return outputs(std::move(out), std::move(mean), std::move(rstd));
}

// With n = (input - mean) * rstd, in each instance:
// grad_input = (grad - mean(grad) - n * mean(grad * n)) * rstd * weight
Outputs instance_norm_backward(const OpCall& call) {
  const Tensor& grad = call.input(0);
  const Tensor& input = call.input(1);
  const Tensor* weight = call.optional_input(2);
  const Tensor& mean = call.input(3);
  const Tensor& rstd = call.input(4);
  const Instances instances(input);
  require_floats(&grad, "grad", input.shape());
  require_floats(weight, "weight", instances.channels);
  require_floats(&mean, "mean", instances.stats);
  require_floats(&rstd, "rstd", instances.stats);

  Tensor grad_input(input.shape(), input.dtype());
  Tensor grad_weight(instances.channels, (weight != nullptr ? *weight : mean).dtype());
  Tensor grad_bias = grad_weight;
  const auto length = static_cast<double>(instances.length);
  for (int64_t i = 0; i < mean.numel(); ++i) {
    const int64_t channel = i % instances.channels[0];
    const std::span<const double> g = instances.of(grad, i);
    const std::span<const double> x = instances.of(input, i);
    const auto normed = [&](int64_t j) { return (x[j] - mean.get(i)) * rstd.get(i); };
    const double sum = fold(g, 0.0, plus);
    double dot = 0;
    for (int64_t j = 0; j < instances.length; ++j) dot += g[j] * normed(j);
    grad_bias.values<double>()[channel] += sum;
    grad_weight.values<double>()[channel] += dot;
    // Multiplied out, as in `standardize_in_place`.
    const double scale = rstd.get(i) * (weight != nullptr ? weight->get(channel) : 1);
    const double share = -scale / length;
    for (int64_t j = 0; j < instances.length; ++j)
      instances.of(grad_input, i)[j] = g[j] * scale + (sum + normed(j) * dot) * share;
  }
  return outputs(std::move(grad_input), std::move(grad_weight), std::move(grad_bias));
}

TensorType draw_instances(Choices& choices) {
  TensorType input{choices.shape(/*min_ndim=*/2), choices.floating_dtype()};
  for (int d = 2; d < input.shape.size(); ++d) input.shape[d] = std::max<int64_t>(input.shape[d], 1);
  return input;
}

Sketch draw_instance_norm(Choices& choices) {
  const TensorType input = draw_instances(choices);
  const TensorType per_channel{{input.shape[1]}, draw_parameter_dtype(choices, input.dtype)};
  return {{input, perhaps(choices, per_channel), perhaps(choices, per_channel)},
          {{"eps", draw_eps(choices)}}};
}

Sketch draw_instance_norm_backward(Choices& choices) {
  const TensorType input = draw_instances(choices);
  const TensorType stats{{input.shape[0], input.shape[1]}, draw_parameter_dtype(choices, input.dtype)};
  return {{input, input, perhaps(choices, {{input.shape[1]}, stats.dtype}), stats, stats}};
}

}  // namespace

std::vector<Op> normalization_ops() {
  const InputSpec weight{.name = "weight", .optional = true};
  // PyTorch needs a spatial dim.
  const auto image = [](const char* name) { return InputSpec{.name = name, .least_kernel_ndim = 3}; };
  return {
      {.name = "instance_norm",
       .inputs = {image("input"), weight, {.name = "bias", .optional = true}},
       .attrs = {{"eps", AttrKind::real, 1e-5}},
       .outputs = {"out", "mean", "rstd"},
       .run = instance_norm,
       .draw = draw_instance_norm},
      {.name = "instance_norm_backward",
       .inputs = {image("grad"), image("input"), weight, {"mean"}, {"rstd", Domain::positive}},
       .outputs = {"grad_input", "grad_weight", "grad_bias"},
       .run = instance_norm_backward,
       .draw = draw_instance_norm_backward},
  };
}

}  // namespace spmdcheck::detail
