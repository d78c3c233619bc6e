// Classification losses.

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/indexing.h"
#include "spmdcheck/oracles/ops/common/rows.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"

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

Rows scores_of(const Tensor& input) {
  require_floating(input, "input");
  require_ndim(input, "input", 1, kMaxDims);
  return {input, only_dim(class_dim(input.shape())), input.dtype()};
}

// loss[i] = -weight[target[i]] * input[i, target[i]]; the mean divides their sum by that of those weights
Outputs negative_likelihood(const Tensor& input, const OpCall& call) {
  const Rows scores = scores_of(input);
  const Tensor& target = call.input(1);
  const Tensor* weight = call.optional_input(2);
  const auto& reduction = call.attr<std::string>("reduction");
  if (reduction != "none" && reduction != "mean" && reduction != "sum")
    throw OpError(unknown_name("reduction", reduction, {"none", "mean", "sum"}));
  require_dtype(target, "target", DType::int64);
  require_shape(target, "target", target_shape(input.shape()), "input");
  require_floats(weight, "weight", {scores.length()});
  if (weight != nullptr) require_dtype(*weight, "weight", input.dtype(), "input");

  Tensor losses(target.shape(), input.dtype());
  double total_weight = 0;
  for (int64_t i = 0; i < target.numel(); ++i) {
    const int64_t label = target.values<int64_t>()[i];
    if (label == kIgnored) continue;
    if (label < 0 || label >= scores.length())
      throw_out_of_range(label, scores.length(), class_dim(input.shape()));
    const double share = weight != nullptr ? weight->get(label) : 1;
    losses.set(i, -share * scores.row<double>(i)[label]);
    total_weight += share;
  }
  if (reduction == "none") return outputs(std::move(losses));
  Tensor total({}, input.dtype());
  total.set(0, fold<double>(losses.values<double>(), 0, plus) / (reduction == "mean" ? total_weight : 1));
  return outputs(std::move(total));
}

Outputs nll_loss(const OpCall& call) { return negative_likelihood(call.input(0), call); }

Outputs cross_entropy(const OpCall& call) {
  const auto normalize = [](int64_t /*i*/, std::span<double> row) { log_softmax_in_place(row); };
  return negative_likelihood(scores_of(call.input(0)).edited<double>(normalize), call);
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
      {.name = "nll_loss", .inputs = inputs, .attrs = {reduction}, .run = nll_loss, .draw = draw_loss},
      {.name = "cross_entropy",
       .inputs = inputs,
       .attrs = {reduction},
       .run = cross_entropy,
       .draw = draw_loss},
  };
}

}  // namespace spmdcheck::detail
