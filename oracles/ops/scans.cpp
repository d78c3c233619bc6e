// Ops where each element depends on the others along one dim.

#include <numeric>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

OutputTypes scan_types(const TypeCall& call) {
  call.dim();
  return {{call.input(0).shape, accumulated(call.input(0).dtype)}};
}

void cumsum(const OpCall& call, Outputs& out) {
  const Rows lanes(call.input(0), only_dim(call.dim()), out[0].dtype());
  with_number(call, out[0].dtype(), [&]<class T>(T) {
    lanes.edit<T>(out[0], [](int64_t /*i*/, std::span<T> lane) {
      std::partial_sum(lane.begin(), lane.end(), lane.begin(), plus);
    });
  });
}

OutputTypes softmax_types(const TypeCall& call) {
  require_floating(call.input(0), "input");
  return scan_types(call);
}

template <bool kIsLog>
void softmax(const OpCall& call, Outputs& out) {
  const Rows lanes(call.input(0), only_dim(call.dim()));
  with_real(call, [&]<class T>(T) {
    lanes.edit<T>(out[0], [](int64_t /*i*/, std::span<T> lane) {
      log_softmax_in_place(lane);
      if (!kIsLog) std::ranges::transform(lane, lane.begin(), exp_of);
    });
  });
}

OutputTypes softmax_backward_types(const TypeCall& call) {
  require_shape(call.input(0), "grad", call.input(1).shape, "output");
  require_dtype(call.input(0), "grad", call.input(1).dtype, "output");
  require_floating(call.input(0), "grad");
  return scan_types(call);
}

// grad_input = output * (grad - sum(grad * output))
void softmax_backward(const OpCall& call, Outputs& out) {
  const Rows grad(call.input(0), only_dim(call.dim()));
  const Rows output(call.input(1), only_dim(call.dim()));
  with_real(call, [&]<class T>(T zero) {
    grad.edit<T>(out[0], [&](int64_t i, std::span<T> lane) {
      const std::span<const T> shares = output.row<T>(i);
      const T dot = std::inner_product(lane.begin(), lane.end(), shares.begin(), zero);
      for (size_t j = 0; j < lane.size(); ++j) lane[j] = shares[j] * (lane[j] - dot);
    });
  });
}

// grad_input = grad - exp(output) * sum(grad)
void log_softmax_backward(const OpCall& call, Outputs& out) {
  const Rows grad(call.input(0), only_dim(call.dim()));
  const Rows output(call.input(1), only_dim(call.dim()));
  with_real(call, [&]<class T>(T) {
    grad.edit<T>(out[0], [&](int64_t i, std::span<T> lane) {
      const T sum = fold(lane, 0.0, plus);
      for (size_t j = 0; j < lane.size(); ++j) lane[j] = lane[j] - exp_of(output.row<T>(i)[j]) * sum;
    });
  });
}

// No forward gives an output whose exponential overflows, and a kernel may give anything for one.
void log_softmax_backward_terms(const OpCall& call, Outputs& out) {
  const Tensor& output = call.input(1);
  const double most = std::log(largest_finite(output.dtype()));
  for (int64_t at = 0; at < output.numel(); ++at)
    out[0].values<double>()[at] = output.get(at) > most ? HUGE_VAL : 0;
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
      {.name = "cumsum",
       .inputs = {{"input"}},
       .attrs = {dim},
       .types = scan_types,
       .compute = cumsum,
       .draw = draw_cumsum,
       .formula = formulas::cumsum},
      {.name = "softmax",
       .inputs = {logits("input")},
       .attrs = {dim},
       .types = softmax_types,
       .compute = softmax<false>,
       .draw = draw_softmax,
       .formula = formulas::softmax},
      {.name = "log_softmax",
       .inputs = {logits("input")},
       .attrs = {dim},
       .types = softmax_types,
       .compute = softmax<true>,
       .draw = draw_softmax,
       .formula = formulas::log_softmax},
      {.name = "softmax_backward",
       .inputs = {{"grad"}, {"output"}},
       .attrs = {dim},
       .outputs = {"grad_input"},
       .types = softmax_backward_types,
       .compute = softmax_backward,
       .draw = draw_softmax_backward,
       .formula = formulas::softmax_backward},
      {.name = "log_softmax_backward",
       .inputs = {{"grad"}, logits("output")},
       .attrs = {dim},
       .outputs = {"grad_input"},
       .types = softmax_backward_types,
       .compute = log_softmax_backward,
       .draw = draw_softmax_backward,
       .term_sizes = log_softmax_backward_terms,
       .formula = formulas::log_softmax_backward},
  };
}

}  // namespace spmdcheck::detail
