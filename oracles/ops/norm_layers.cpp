// Layer, RMS, group and batch norm, which differ in the elements that share their statistics.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/ops/common/rows.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"

namespace spmdcheck::detail {
namespace {

/// Each row standardized; then mean and rstd.
Outputs standardized(const Tensor& input, DimSet dims, double eps, DType statistics) {
  const Rows rows(input, dims, input.dtype());
  Tensor mean({rows.count()}, statistics);
  Tensor rstd = mean;
  Tensor out = rows.edited<double>([&](int64_t i, std::span<double> row) {
    const auto [centre, scale] = standardize_in_place(row, eps);
    mean.set(i, centre);
    rstd.set(i, scale);
  });
  return outputs(std::move(out), std::move(mean), std::move(rstd));
}

/// The `weight` and `bias` of a forward op, which lie along the input's dims from `first` on.
class Affine {
 public:
  Affine(const OpCall& call, int first, const Shape& shape)
      : weight_(call.optional_input(1)), bias_(call.optional_input(2)) {
    require_floats(weight_, "weight", shape);
    require_floats(bias_, "bias", shape);
    const Shape& whole = call.input(0).shape();
    size_ = numel(shape);
    run_ = numel(dims_between(whole, first + shape.size(), whole.size()));
    dtype_ = (weight_ != nullptr ? *weight_ : bias_ != nullptr ? *bias_ : call.input(0)).dtype();
  }

  DType dtype() const { return dtype_; }

  // out = out * weight + bias
  void apply(Tensor& out) const {
    const std::span<double> values = out.values<double>();
    for (int64_t start = 0, at = 0; start < out.numel(); start += run_, at = at + 1 == size_ ? 0 : at + 1) {
      const double weight = weight_ != nullptr ? weight_->get(at) : 1;
      const double bias = bias_ != nullptr ? bias_->get(at) : 0;
      for (double& value : values.subspan(start, run_)) value = value * weight + bias;
    }
  }

 private:
  const Tensor* weight_;
  const Tensor* bias_;
  int64_t size_;
  int64_t run_;
  DType dtype_;
};

/// The first of the input's dims that `weight` spans.
int first_normalized(const Tensor& input, const Tensor& weight) {
  require_floating(input, "input");
  require_ndim(weight, "weight", 1, kMaxDims);
  require_ndim(input, "input", weight.ndim(), kMaxDims);
  const int first = input.ndim() - weight.ndim();
  require_floats(&weight, "weight", dims_between(input.shape(), first, input.ndim()));
  return first;
}

Outputs layer_norm(const OpCall& call) {
  const Tensor& input = call.input(0);
  const int first = first_normalized(input, call.input(1));
  const Affine affine(call, first, call.input(1).shape());
  Outputs result =
      standardized(input, dims_from(first, input.ndim()), call.attr<double>("eps"), affine.dtype());
  affine.apply(result[0]);
  return outputs(std::move(result[0]));
}

// out = input / sqrt(mean(input^2) + eps) * weight
Outputs rms_norm(const OpCall& call) {
  const Tensor& input = call.input(0);
  const Tensor* weight = call.optional_input(1);
  require_floating(input, "input");
  require_ndim(input, "input", 1, kMaxDims);
  const int first = weight != nullptr ? first_normalized(input, *weight) : input.ndim() - 1;
  const auto* given = std::get_if<double>(call.attrs().find("eps"));
  const double eps = given != nullptr ? *given : std::min(epsilon(input.dtype()), epsilon(DType::float32));
  const Rows rows(input, dims_from(first, input.ndim()), input.dtype());
  Tensor out = rows.edited<double>([&](int64_t /*i*/, std::span<double> row) {
    const double rstd = 1 / std::sqrt(squared_deviations(row, 0) / static_cast<double>(row.size()) + eps);
    for (double& value : row) value *= rstd;
  });
  Affine(call, first, dims_between(input.shape(), first, input.ndim())).apply(out);
  return outputs(std::move(out));
}

Shape statistics_shape(Shape input, int first) {
  std::fill(input.begin() + first, input.end(), 1);
  return input;
}

// With n = (input - mean) * rstd and g = grad * weight, in each row:
// grad_input = (g - mean(g) - n * mean(g * n)) * rstd
Outputs layer_norm_backward(const OpCall& call) {
  const Tensor& grad = call.input(0);
  const Tensor& input = call.input(1);
  const Tensor& weight = call.input(2);
  const Tensor& mean = call.input(3);
  const Tensor& rstd = call.input(4);
  const Shape statistics = statistics_shape(input.shape(), first_normalized(input, weight));
  require_floats(&grad, "grad", input.shape());
  require_floats(&mean, "mean", statistics);
  require_floats(&rstd, "rstd", statistics);

  Tensor grad_input(input.shape(), input.dtype());
  Tensor grad_weight(weight.shape(), weight.dtype());
  Tensor grad_bias = grad_weight;
  const int64_t length = weight.numel();
  for (int64_t row = 0; row < mean.numel(); ++row) {
    const int64_t start = row * length;
    const auto normed = [&](int64_t j) { return (input.get(start + j) - mean.get(row)) * rstd.get(row); };
    const auto scaled = [&](int64_t j) { return grad.get(start + j) * weight.get(j); };
    double sum = 0;
    double dot = 0;
    for (int64_t j = 0; j < length; ++j) {
      sum += scaled(j);
      dot += scaled(j) * normed(j);
      grad_weight.values<double>()[j] += grad.get(start + j) * normed(j);
      grad_bias.values<double>()[j] += grad.get(start + j);
    }
    // Multiplied out, as in `standardize_in_place`.
    const double share = -rstd.get(row) / static_cast<double>(length);
    for (int64_t j = 0; j < length; ++j)
      grad_input.set(start + j, scaled(j) * rstd.get(row) + (sum + normed(j) * dot) * share);
  }
  return outputs(std::move(grad_input), std::move(grad_weight), std::move(grad_bias));
}

Affine per_channel(const OpCall& call) {
  require_floating(call.input(0), "input");
  require_ndim(call.input(0), "input", 2, kMaxDims);
  return {call, 1, {call.input(0).shape()[1]}};
}

Outputs group_norm(const OpCall& call) {
  const Tensor& input = call.input(0);
  const Affine affine = per_channel(call);
  const int64_t groups = call.attr<int64_t>("num_groups");
  const Lanes channels(input.shape(), 1);
  if (groups <= 0 || channels.size % groups != 0)
    throw OpError(fmt::format("{} channels do not make {} equal groups", channels.size, groups));
  if (input.numel() == 0) return outputs(input);
  const Tensor grouped = reshaped(input, {channels.outer * groups, channels.size / groups * channels.inner});
  Tensor out = reshaped(standardized(grouped, only_dim(1), call.attr<double>("eps"), affine.dtype())[0],
                        input.shape());
  affine.apply(out);
  return outputs(std::move(out));
}

Outputs batch_norm(const OpCall& call) {
  const Tensor& input = call.input(0);
  const Affine affine = per_channel(call);
  if (input.numel() == 0 && input.shape()[1] > 0)
    throw OpError(fmt::format("input {} has empty channels, which have no mean", to_string(input.shape())));
  Outputs result = standardized(input, ~only_dim(1), call.attr<double>("eps"), affine.dtype());
  affine.apply(result[0]);
  return result;
}

/// An input, and a weight over its last dims.
struct Layer {
  explicit Layer(Choices& choices)
      : input{choices.shape(1), choices.floating_dtype()},
        first(input.shape.size() - 1 - choices.dim_of(input.shape)),
        weight{dims_between(input.shape, first, input.shape.size()),
               draw_parameter_dtype(choices, input.dtype)} {}

  TensorType input;
  int first;
  TensorType weight;
};

Sketch draw_layer_norm(Choices& choices) {
  const Layer layer(choices);
  return {{layer.input, layer.weight, perhaps(choices, layer.weight)}, {{"eps", draw_eps(choices)}}};
}

Sketch draw_rms_norm(Choices& choices) {
  const Layer layer(choices);
  const double eps = draw_eps(choices);
  return {{layer.input, perhaps(choices, layer.weight)}, {{"eps", choices.rarely() ? AttrValue{} : eps}}};
}

Sketch draw_layer_norm_backward(Choices& choices) {
  const Layer layer(choices);
  const TensorType statistics{statistics_shape(layer.input.shape, layer.first), layer.weight.dtype};
  return {{layer.input, layer.input, layer.weight, statistics, statistics}};
}

Sketch draw_per_channel(Choices& choices, const Shape& shape) {
  const TensorType input{shape, choices.floating_dtype()};
  const TensorType parameter{{shape[1]}, draw_parameter_dtype(choices, input.dtype)};
  return {{input, perhaps(choices, parameter), perhaps(choices, parameter)}, {{"eps", draw_eps(choices)}}};
}

Sketch draw_group_norm(Choices& choices) {
  const Shape shape = choices.shape(2);
  const int64_t groups = greatest_divisor(shape[1], choices.integer(1, std::max<int64_t>(shape[1], 1)));
  Sketch sketch = draw_per_channel(choices, shape);
  sketch.attrs.set("num_groups", groups);
  return sketch;
}

Sketch draw_batch_norm(Choices& choices) {
  Shape shape = choices.shape(2);
  for (int d = 0; d < shape.size() && shape[1] > 0; ++d) shape[d] = std::max<int64_t>(shape[d], 1);
  return draw_per_channel(choices, shape);
}

}  // namespace

std::vector<Op> norm_layers_ops() {
  const InputSpec weight{.name = "weight", .optional = true};
  const InputSpec bias{.name = "bias", .optional = true};
  const AttrSpec eps{"eps", AttrKind::real, 1e-5};
  return {
      {.name = "layer_norm",
       .inputs = {{"input"}, {"weight"}, bias},
       .attrs = {eps},
       .run = layer_norm,
       .draw = draw_layer_norm},
      {.name = "layer_norm_backward",
       .inputs = {{"grad"}, {"input"}, {"weight"}, {"mean"}, {"rstd", Domain::positive}},
       .outputs = {"grad_input", "grad_weight", "grad_bias"},
       .run = layer_norm_backward,
       .draw = draw_layer_norm_backward},
      {.name = "rms_norm",
       .inputs = {{"input"}, weight},
       .attrs = {{"eps", AttrKind::optional_real, AttrValue{}}},
       .run = rms_norm,
       .draw = draw_rms_norm},
      {.name = "group_norm",
       .inputs = {{"input"}, weight, bias},
       .attrs = {{"num_groups", AttrKind::integer}, eps},
       .run = group_norm,
       .draw = draw_group_norm},
      {.name = "batch_norm",
       .inputs = {{"input"}, weight, bias},
       .attrs = {eps},
       .outputs = {"out", "mean", "rstd"},
       .run = batch_norm,
       .draw = draw_batch_norm},
  };
}

}  // namespace spmdcheck::detail
