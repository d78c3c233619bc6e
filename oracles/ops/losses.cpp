// Classification losses.

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// PyTorch's default `ignore_index`.
constexpr int64_t kIgnored = -100;

/// The input is [C], or [N, C, ...].
int class_dim(const Shape& input) { return input.size() > 1 ? 1 : 0; }

Shape target_shape(const Shape& input) {
  return joined(dims_between(input, 0, class_dim(input)),
                dims_between(input, class_dim(input) + 1, input.size()));
}

OutputTypes loss_types(const TypeCall& call) {
  const TensorType& input = call.input(0);
  const TensorType& target = call.input(1);
  const TensorType* weight = call.optional_input(2);
  const auto& reduction = call.attr<std::string>("reduction");
  require_floating(input, "input");
  require_ndim(input, "input", 1, kMaxDims);
  if (reduction != "none" && reduction != "mean" && reduction != "sum")
    throw OpError(unknown_name("reduction", reduction, {"none", "mean", "sum"}));
  require_dtype(target, "target", DType::int64);
  require_shape(target, "target", target_shape(input.shape), "input");
  require_floats(weight, "weight", {input.shape[class_dim(input.shape)]});
  if (weight != nullptr) require_dtype(*weight, "weight", input.dtype, "input");
  return {{reduction == "none" ? target.shape : Shape{}, input.dtype}};
}

// loss[i] = -weight[target[i]] * input[i, target[i]]; the mean divides their sum by that of those weights
void negative_likelihood(const OpCall& call, const Tensor& input, Tensor& out) {
  const Rows scores(input, only_dim(class_dim(input.shape())));
  const std::span<const int64_t> labels = call.input(1).values<int64_t>();
  const Tensor* weight = call.optional_input(2);
  const auto& reduction = call.attr<std::string>("reduction");
  with_real(call, [&]<class T>(T total_weight) {
    const std::span<T> losses = out.values<T>();
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      if (labels[i] == kIgnored) continue;
      if (labels[i] < 0 || labels[i] >= scores.length())
        throw_out_of_range(labels[i], scores.length(), class_dim(input.shape()));
      const T share = weight != nullptr ? weight->values<T>()[labels[i]] : 1;
      const T loss = -share * scores.row<T>(i)[labels[i]];
      if (reduction == "none") losses[i] = loss;
      if (reduction != "none") losses[0] += loss;
      total_weight += share;
    }
    if (reduction == "mean") losses[0] = losses[0] / total_weight;
  });
}

void nll_loss(const OpCall& call, Outputs& out) { negative_likelihood(call, call.input(0), out[0]); }

void cross_entropy(const OpCall& call, Outputs& out) {
  Tensor scores = call.input(0);
  const Rows rows(call.input(0), only_dim(class_dim(scores.shape())));
  with_real(call, [&]<class T>(T) {
    rows.edit<T>(scores, [](int64_t /*i*/, std::span<T> row) { log_softmax_in_place(row); });
  });
  negative_likelihood(call, scores, out[0]);
}

Sketch draw_loss(Choices& choices) {
  TensorType input{choices.shape(1), choices.floating_dtype()};
  int64_t& classes = input.shape[class_dim(input.shape)];
  classes = std::max<int64_t>(classes, 1);
  return {{input, TensorType{target_shape(input.shape), DType::int64},
           perhaps(choices, {{classes}, input.dtype})},
          {{"reduction", std::string(choices.one_of({"mean", "sum", "none"}))}}};
}

}  // namespace

std::vector<Op> losses_ops() {
  const std::vector<InputSpec> inputs = {
      logits("input"),
      {.name = "target", .domain = Domain::class_index, .into = "input", .specials = {kIgnored}},
      {.name = "weight", .optional = true}};
  const AttrSpec reduction{"reduction", AttrKind::text, std::string("mean")};
  return {
      {.name = "nll_loss",
       .inputs = inputs,
       .attrs = {reduction},
       .types = loss_types,
       .compute = nll_loss,
       .draw = draw_loss},
      {.name = "cross_entropy",
       .inputs = inputs,
       .attrs = {reduction},
       .types = loss_types,
       .compute = cross_entropy,
       .draw = draw_loss},
  };
}

}  // namespace spmdcheck::detail
