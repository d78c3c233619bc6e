// Ops that slide a window over the dims after [N, C]: convolution and pooling.

#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// An attribute's entry for one of `count` dims.
int64_t setting(const Attrs& attrs, std::string_view name, int dim, int count, int64_t least) {
  const auto* list = std::get_if<Shape>(attrs.find(name));
  const auto* number = std::get_if<int64_t>(attrs.find(name));
  if (number == nullptr && (list == nullptr || list->size() != count))
    throw OpError(fmt::format("{} needs {}", name, counted(count, "integer")));
  const int64_t value = number != nullptr ? *number : (*list)[dim];
  if (value < least || value > kMaxElements)
    throw OpError(fmt::format("{} must be from {} to {}, not {}", name, least, kMaxElements, value));
  return value;
}

/// Along one dim. The default stands for a dim that is not there.
struct Window {
  int64_t size = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool rounds_up = false;

  /// How many places it takes. Throws OpError if there is none.
  int64_t places() const {
    const int64_t room = size + 2 * padding - dilation * (taps - 1) - 1 + (rounds_up ? stride - 1 : 0);
    if (room < 0 || size == 0 || taps == 0)
      throw OpError(
          fmt::format("a window of {} does not fit a dim of size {}", dilation * (taps - 1) + 1, size));
    return room / stride + (rounds_up && room / stride * stride >= size + padding ? 0 : 1);
  }

  /// Calls `f(tap, position)` for each tap that is not in the padding.
  template <class F>
  void for_each_tap(int64_t place, const F& f) const {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t position = place * stride - padding + tap * dilation;
      if (position >= 0 && position < size) f(tap, position);
    }
  }
};

Window window_of(const Shape& input, const Shape& weight, const Attrs& attrs, int dim) {
  const int count = input.size() - 2;
  if (dim < 0) return {};
  return {input[2 + dim], weight[2 + dim], setting(attrs, "stride", dim, count, 1),
          setting(attrs, "padding", dim, count, 0), setting(attrs, "dilation", dim, count, 1)};
}

TensorType convolved_type(const TensorType& input, const TensorType& weight, const Attrs& attrs, int count) {
  require_floating(input, "input");
  require_ndim(input, "input", 2 + count, 2 + count);
  require_ndim(weight, "weight", 2 + count, 2 + count);
  require_dtype(weight, "weight", input.dtype, "input");
  const int64_t groups = setting(attrs, "groups", 0, 1, 1);
  if (weight.shape[0] % groups != 0)
    throw OpError(fmt::format("{} filters do not make {} equal groups", weight.shape[0], groups));
  require_shape(input, "input", with_size(input.shape, 1, weight.shape[1] * groups), "weight and groups");
  Shape shape = {input.shape[0], weight.shape[0]};
  for (int dim = 0; dim < count; ++dim)
    shape.push_back(window_of(input.shape, weight.shape, attrs, dim).places());
  return {shape, input.dtype};
}

template <int kCount>
OutputTypes conv_types(const TypeCall& call) {
  const TensorType out = convolved_type(call.input(0), call.input(1), call.attrs(), kCount);
  if (const TensorType* bias = call.optional_input(2)) {
    require_shape(*bias, "bias", {out.shape[1]}, "weight");
    require_dtype(*bias, "bias", out.dtype, "input");
  }
  return {out};
}

template <int kCount>
OutputTypes conv_backward_types(const TypeCall& call) {
  const TensorType out = convolved_type(call.input(1), call.input(2), call.attrs(), kCount);
  require_shape(call.input(0), "grad", out.shape, "the output");
  require_dtype(call.input(0), "grad", out.dtype, "input");
  return {call.input(1), call.input(2), {{out.shape[1]}, out.dtype}};
}

/// Calls `f(out, input, weight)` with the offsets of each product that the convolution adds up.
template <class F>
void for_each_product(const Shape& input, const Shape& weight, const Attrs& attrs, const F& f) {
  const Window down = window_of(input, weight, attrs, input.size() - 4);
  const Window across = window_of(input, weight, attrs, input.size() - 3);
  const int64_t rows = down.places();
  const int64_t columns = across.places();
  const int64_t filters_each = weight[0] / attrs.get<int64_t>("groups");
  for (int64_t out = 0; out < input[0] * weight[0] * rows * columns; ++out) {
    const int64_t filter = out / (rows * columns) % weight[0];
    const int64_t first = out / (rows * columns * weight[0]) * input[1] + filter / filters_each * weight[1];
    for (int64_t channel = 0; channel < weight[1]; ++channel) {
      down.for_each_tap(out / columns % rows, [&](int64_t i, int64_t y) {
        across.for_each_tap(out % columns, [&](int64_t j, int64_t x) {
          f(out, ((first + channel) * down.size + y) * across.size + x,
            ((filter * weight[1] + channel) * down.taps + i) * across.taps + j);
        });
      });
    }
  }
}

void conv(const OpCall& call, Outputs& out) {
  const Lanes channels(out[0].shape(), 1);
  with_real(call, [&]<class T>(T) {
    const std::span<const T> input = call.input(0).values<T>();
    const std::span<const T> weight = call.input(1).values<T>();
    const std::span<T> sums = out[0].values<T>();
    for_each_product(call.input(0).shape(), call.input(1).shape(), call.attrs(),
                     [&](int64_t o, int64_t i, int64_t w) { sums[o] += input[i] * weight[w]; });
    const Tensor* bias = call.optional_input(2);
    for (int64_t o = 0; bias != nullptr && o < std::ssize(sums); ++o)
      sums[o] += bias->values<T>()[o / channels.inner % channels.size];
  });
}

void conv_backward(const OpCall& call, Outputs& out) {
  const Lanes channels(call.input(0).shape(), 1);
  with_real(call, [&]<class T>(T) {
    const std::span<const T> grad = call.input(0).values<T>();
    const std::span<const T> input = call.input(1).values<T>();
    const std::span<const T> weight = call.input(2).values<T>();
    const std::span<T> grad_input = out[0].values<T>();
    const std::span<T> grad_weight = out[1].values<T>();
    for_each_product(out[0].shape(), out[1].shape(), call.attrs(), [&](int64_t o, int64_t i, int64_t w) {
      grad_input[i] += grad[o] * weight[w];
      grad_weight[w] += grad[o] * input[i];
    });
    for (int64_t o = 0; o < std::ssize(grad); ++o)
      out[2].values<T>()[o / channels.inner % channels.size] += grad[o];
  });
}

Window pooling_window(const TensorType& input, const Attrs& attrs) {
  require_floating(input, "input");
  require_ndim(input, "input", 3, 3);
  const int64_t taps = setting(attrs, "kernel_size", 0, 1, 1);
  const bool has_stride = !std::holds_alternative<std::monostate>(*attrs.find("stride"));
  const Window window{input.shape[2],
                      taps,
                      has_stride ? setting(attrs, "stride", 0, 1, 1) : taps,
                      setting(attrs, "padding", 0, 1, 0),
                      setting(attrs, "dilation", 0, 1, 1),
                      attrs.get<bool>("ceil_mode")};
  if (window.padding > taps / 2) throw OpError("padding must be at most half of kernel_size");
  return window;
}

OutputTypes max_pool_types(const TypeCall& call) {
  const Window window = pooling_window(call.input(0), call.attrs());
  return {{with_size(call.input(0).shape, 2, window.places()), call.input(0).dtype}};
}

void max_pool(const OpCall& call, Outputs& out) {
  const Window window = pooling_window(call.input(0).type(), call.attrs());
  const int64_t places = window.places();
  with_real(call, [&]<class T>(T) {
    for (int64_t o = 0; o < out[0].numel(); ++o) {
      T& top = out[0].values<T>()[o] = -HUGE_VAL;
      window.for_each_tap(o % places, [&](int64_t /*tap*/, int64_t x) {
        top = greater_of(top, call.input(0).values<T>()[o / places * window.size + x]);
      });
    }
  });
}

/// It fits a dim of about `size`, which it makes longer if need be.
Window draw_window(Choices& choices, int64_t size, bool pools) {
  constexpr int64_t kMost = 32;
  const auto small = [&](bool is_usual) {
    const int64_t wide = choices.integer(0, kMost);
    const int64_t narrow = choices.integer(0, 3);
    return choices.rarely() ? (is_usual ? wide : narrow) : is_usual ? narrow : 0;
  };
  Window window{size, 1 + small(true), 1 + small(true), small(true), 1 + small(false)};
  if (pools) window.padding = std::min(window.padding, window.taps / 2);
  window.size = std::max({size, window.dilation * (window.taps - 1) + 1 - 2 * window.padding, int64_t{1}});
  return window;
}

template <int kCount>
Sketch draw_conv(Choices& choices) {
  const DType dtype = choices.floating_dtype();
  // The batch, the channels and the filters of a group, and the dims to slide along.
  const Shape sizes = choices.shape(3 + kCount, 3 + kCount);
  const int64_t more_groups = choices.count(7);
  const int64_t groups = choices.rarely() ? 1 + more_groups : 1;
  Shape weight = {std::max<int64_t>(sizes[2], 1) * groups, std::max<int64_t>(sizes[1], 1)};
  Shape input = {sizes[0], weight[1] * groups};
  std::array<Shape, 3> settings;
  for (int dim = 0; dim < kCount; ++dim) {
    const Window window = draw_window(choices, sizes[3 + dim], /*pools=*/false);
    input.push_back(window.size);
    weight.push_back(window.taps);
    settings[0].push_back(window.stride);
    settings[1].push_back(window.padding);
    settings[2].push_back(window.dilation);
  }
  const auto written = [](const Shape& list) { return kCount == 1 ? AttrValue(list[0]) : list; };
  return {{TensorType{input, dtype}, TensorType{weight, dtype}, perhaps(choices, {{weight[0]}, dtype})},
          {{"stride", written(settings[0])},
           {"padding", written(settings[1])},
           {"dilation", written(settings[2])},
           {"groups", groups}}};
}

template <int kCount>
Sketch draw_conv_backward(Choices& choices) {
  const Sketch forward = draw_conv<kCount>(choices);
  const TensorType input = forward.inputs[0].value_or(TensorType{});
  const TensorType weight = forward.inputs[1].value_or(TensorType{});
  return {{convolved_type(input, weight, forward.attrs, kCount), input, weight}, forward.attrs};
}

Sketch draw_max_pool(Choices& choices) {
  const TensorType input{choices.shape(3, 3), choices.floating_dtype()};
  const Window window = draw_window(choices, input.shape[2], /*pools=*/true);
  return {{TensorType{with_size(input.shape, 2, window.size), input.dtype}},
          {{"kernel_size", window.taps},
           {"stride", choices.rarely() ? AttrValue{} : window.stride},
           {"padding", window.padding},
           {"dilation", window.dilation},
           {"ceil_mode", choices.flag()}}};
}

AttrSpec per_dim(const char* name, int64_t usual, int count) {
  return {name, AttrKind::integers, count == 1 ? AttrValue(usual) : Shape{usual, usual}, count};
}

template <int kCount>
std::array<Op, 2> convolution(const std::string& name) {
  const std::vector<AttrSpec> attrs = {per_dim("stride", 1, kCount),
                                       per_dim("padding", 0, kCount),
                                       per_dim("dilation", 1, kCount),
                                       {"groups", AttrKind::integer, 1}};
  return {{{.name = name,
            .inputs = {finite_input("input"), finite_input("weight"), {.name = "bias", .optional = true}},
            .attrs = attrs,
            .types = conv_types<kCount>,
            .compute = conv,
            .draw = draw_conv<kCount>,
            .formula = formulas::conv},
           {.name = name + "_backward",
            .inputs = {finite_input("grad"), finite_input("input"), finite_input("weight")},
            .attrs = attrs,
            .outputs = {"grad_input", "grad_weight", "grad_bias"},
            .types = conv_backward_types<kCount>,
            .compute = conv_backward,
            .draw = draw_conv_backward<kCount>,
            .formula = formulas::conv_backward}}};
}

}  // namespace

std::vector<Op> windows_ops() {
  const auto [conv1d, conv1d_backward] = convolution<1>("conv1d");
  const auto [conv2d, conv2d_backward] = convolution<2>("conv2d");
  return {conv1d,
          conv1d_backward,
          conv2d,
          conv2d_backward,
          {.name = "max_pool1d",
           .inputs = {unbounded("input")},
           .attrs = {{"kernel_size", AttrKind::integers, std::nullopt, 1},
                     {"stride", AttrKind::integers, AttrValue{}, 1},
                     per_dim("padding", 0, 1),
                     per_dim("dilation", 1, 1),
                     {"ceil_mode", AttrKind::boolean, false}},
           .types = max_pool_types,
           .compute = max_pool,
           .draw = draw_max_pool,
           .selects = always,
           .formula = formulas::max_pool}};
}

}  // namespace spmdcheck::detail
