// Ops where each element depends on the others along one dim.

#include <numeric>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/ops/common/rows.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"
#include "spmdcheck/oracles/scalar/casts.h"

namespace spmdcheck::detail {
namespace {

Outputs cumsum(const OpCall& call) {
  const DType dtype = accumulated(call.input(0).dtype());
  const Rows lanes(call.input(0), only_dim(call.dim()), dtype);
  return with_storage_type(dtype, [&]<class T>(T) {
    return outputs(lanes.edited<T>([](int64_t /*i*/, std::span<T> lane) {
      std::partial_sum(lane.begin(), lane.end(), lane.begin(), plus);
    }));
  });
}

Rows floating_lanes(const Tensor& tensor, std::string_view name, int dim) {
  require_floating(tensor, name);
  return {tensor, only_dim(dim), tensor.dtype()};
}

Outputs log_softmax(const OpCall& call) {
  const Rows lanes = floating_lanes(call.input(0), "input", call.dim());
  return outputs(
      lanes.edited<double>([](int64_t /*i*/, std::span<double> lane) { log_softmax_in_place(lane); }));
}

Outputs softmax(const OpCall& call) {
  Outputs result = log_softmax(call);
  for (double& value : result[0].values<double>()) value = std::exp(value);
  return result;
}

// grad_input = output * (grad - sum(grad * output))
Outputs softmax_backward(const OpCall& call) {
  require_shape(call.input(0), "grad", call.input(1).shape(), "output");
  require_dtype(call.input(0), "grad", call.input(1).dtype(), "output");
  const Rows grad = floating_lanes(call.input(0), "grad", call.dim());
  const Rows output = floating_lanes(call.input(1), "output", call.dim());
  return outputs(grad.edited<double>([&](int64_t i, std::span<double> lane) {
    const std::span<const double> shares = output.row<double>(i);
    const double dot = std::inner_product(lane.begin(), lane.end(), shares.begin(), 0.0);
    for (size_t j = 0; j < lane.size(); ++j) lane[j] = shares[j] * (lane[j] - dot);
  }));
}

Sketch draw_lanes(Choices& choices, DType dtype) {
  const Shape shape = choices.shape();
  return {{TensorType{shape, dtype}}, {{"dim", choices.dim_of(shape)}}};
}

Sketch draw_cumsum(Choices& choices) { return draw_lanes(choices, choices.dtype()); }
Sketch draw_softmax(Choices& choices) { return draw_lanes(choices, choices.floating_dtype()); }

Sketch draw_softmax_backward(Choices& choices) {
  const Sketch forward = draw_softmax(choices);
  return {{forward.inputs[0], forward.inputs[0]}, forward.attrs};
}

}  // namespace

std::vector<Op> scans_ops() {
  const AttrSpec dim{"dim", AttrKind::dim};
  return {
      {.name = "cumsum", .inputs = {{"input"}}, .attrs = {dim}, .run = cumsum, .draw = draw_cumsum},
      {.name = "softmax", .inputs = {logits("input")}, .attrs = {dim}, .run = softmax, .draw = draw_softmax},
      {.name = "log_softmax",
       .inputs = {logits("input")},
       .attrs = {dim},
       .run = log_softmax,
       .draw = draw_softmax},
      {.name = "softmax_backward",
       .inputs = {{"grad"}, {"output"}},
       .attrs = {dim},
       .outputs = {"grad_input"},
       .run = softmax_backward,
       .draw = draw_softmax_backward},
  };
}

}  // namespace spmdcheck::detail
