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

double smoothing_of(const Attrs& attrs) {
  const auto* smoothing = std::get_if<double>(attrs.find("label_smoothing"));
  if (smoothing != nullptr && !(*smoothing >= 0 && *smoothing <= 1))
    throw OpError("label_smoothing must be from 0 to 1");
  return smoothing != nullptr ? *smoothing : 0;
}

/// The input, the target and the weight start at `first`.
TensorType loss_type(const TypeCall& call, size_t first) {
  const TensorType& input = call.input(first);
  const TensorType& target = call.input(first + 1);
  const TensorType* weight = call.optional_input(first + 2);
  const auto& reduction = call.attr<std::string>("reduction");
  require_floating(input, "input");
  require_ndim(input, "input", 1, kMaxDims);
  if (reduction != "none" && reduction != "mean" && reduction != "sum")
    throw OpError(unknown_name("reduction", reduction, {"none", "mean", "sum"}));
  smoothing_of(call.attrs());
  require_dtype(target, "target", DType::int64);
  require_shape(target, "target", target_shape(input.shape), "input");
  require_floats(weight, "weight", {input.shape[class_dim(input.shape)]});
  if (weight != nullptr) require_dtype(*weight, "weight", input.dtype, "input");
  return {reduction == "none" ? target.shape : Shape{}, input.dtype};
}

OutputTypes loss_types(const TypeCall& call) { return {loss_type(call, 0)}; }

OutputTypes loss_backward_types(const TypeCall& call) {
  require_floats(&call.input(0), "grad", loss_type(call, 1).shape);
  require_floats(call.optional_input(4), "total_weight", {});
  return {call.input(1)};
}

/// The targets and the classes' weights of a call whose input is at `first`.
template <class T>
class Labels {
 public:
  Labels(const OpCall& call, size_t first)
      : shape_(call.input(first).shape()),
        labels_(call.input(first + 1).values<int64_t>()),
        weight_(call.optional_input(first + 2)) {}

  T weight_of(int64_t label) const { return weight_ != nullptr ? weight_->values<T>()[label] : 1; }

  /// Calls `f(i, label)` for each target that is not ignored, and returns the sum of their weights.
  template <class F>
  T for_each(const F& f) const {
    const int64_t classes = shape_[class_dim(shape_)];
    T total = 0;
    for (int64_t i = 0; i < std::ssize(labels_); ++i) {
      if (labels_[i] == kIgnored) continue;
      if (labels_[i] < 0 || labels_[i] >= classes) throw_out_of_range(labels_[i], classes, class_dim(shape_));
      f(i, labels_[i]);
      total += weight_of(labels_[i]);
    }
    return total;
  }

 private:
  Shape shape_;
  std::span<const int64_t> labels_;
  const Tensor* weight_;
};

// loss[i] = -weight[target[i]] * input[i, target[i]]; the mean divides their sum by that of those weights.
// Smoothing takes its share of that from the mean over all classes instead.
void negative_likelihood(const OpCall& call, const Tensor& input, Tensor& out) {
  const Rows scores(input, only_dim(class_dim(input.shape())));
  const auto& reduction = call.attr<std::string>("reduction");
  const double smoothing = smoothing_of(call.attrs());
  with_real(call, [&]<class T>(T) {
    const Labels<T> labels(call, 0);
    const std::span<T> losses = out.values<T>();
    const T total_weight = labels.for_each([&](int64_t i, int64_t label) {
      const auto loss_of = [&](int64_t each) { return -labels.weight_of(each) * scores.row<T>(i)[each]; };
      T loss = loss_of(label);
      if (smoothing > 0) {
        T all = 0;
        for (int64_t each = 0; each < scores.length(); ++each) all += loss_of(each);
        loss = (1 - smoothing) * loss + all * (smoothing / static_cast<double>(scores.length()));
      }
      if (reduction == "none") losses[i] = loss;
      if (reduction != "none") losses[0] += loss;
    });
    if (reduction == "mean") losses[0] = losses[0] / total_weight;
  });
}

// grad_input[i, target[i]] = -weight[target[i]] * grad, over total_weight for a mean
void nll_loss_backward(const OpCall& call, Outputs& out) {
  const Lanes lanes(out[0].shape(), class_dim(out[0].shape()));
  const auto& reduction = call.attr<std::string>("reduction");
  with_real(call, [&]<class T>(T) {
    const Labels<T> labels(call, 1);
    const Tensor* given = call.optional_input(4);
    const T total = given != nullptr ? given->values<T>()[0] : labels.for_each([](int64_t, int64_t) {});
    labels.for_each([&](int64_t i, int64_t label) {
      const T grad = call.input(0).values<T>()[reduction == "none" ? i : 0];
      out[0].values<T>()[lanes.start(i) + label * lanes.inner] =
          -labels.weight_of(label) * (reduction == "mean" ? grad / total : grad);
    });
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

Sketch draw_cross_entropy(Choices& choices) {
  Sketch sketch = draw_loss(choices);
  sketch.attrs.set("label_smoothing", std::min(choices.real({0, 0, 0, 0.125, 0.5}, /*least=*/0), 1.0));
  return sketch;
}

Sketch draw_loss_backward(Choices& choices) {
  Sketch sketch = draw_loss(choices);
  const TensorType input = sketch.inputs[0].value_or(TensorType{});
  const bool is_reduced = sketch.attrs.get<std::string>("reduction") != "none";
  sketch.inputs.insert(sketch.inputs.begin(),
                       TensorType{is_reduced ? Shape{} : target_shape(input.shape), input.dtype});
  sketch.inputs.push_back(choices.rarely() ? std::nullopt : std::optional(TensorType{{}, input.dtype}));
  return sketch;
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
       .draw = draw_loss,
       .formula = formulas::nll_loss},
      {.name = "cross_entropy",
       .inputs = inputs,
       .attrs = {reduction,
                 {.name = "label_smoothing", .kind = AttrKind::real, .fallback = 0.0, .is_opt_in = true}},
       .types = loss_types,
       .compute = cross_entropy,
       .draw = draw_cross_entropy,
       .formula = formulas::cross_entropy},
      {.name = "nll_loss_backward",
       .inputs = {{"grad"},
                  inputs[0],
                  inputs[1],
                  inputs[2],
                  {.name = "total_weight", .domain = Domain::positive, .optional = true}},
       .attrs = {reduction},
       .outputs = {"grad_input"},
       .types = loss_backward_types,
       .compute = nll_loss_backward,
       .draw = draw_loss_backward,
       .formula = formulas::nll_loss_backward},
  };
}

}  // namespace spmdcheck::detail
