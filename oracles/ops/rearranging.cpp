// Ops that move, drop or add elements, and keep the number of dims.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/ops/common/views.h"
#include "spmdcheck/oracles/scalar/casts.h"

namespace spmdcheck::detail {
namespace {

Outputs swapped(const Tensor& input, int64_t a, int64_t b) {
  View view(input.shape());
  view.swap_dims(wrap_dim(a, input.ndim()), wrap_dim(b, input.ndim()));
  return outputs(read(input, view));
}

Outputs t(const OpCall& call) {
  require_ndim(call.input(0), "input", 0, 2);
  return swapped(call.input(0), 0, -1);
}

Outputs transpose(const OpCall& call) {
  return swapped(call.input(0), call.attr<int64_t>("dim0"), call.attr<int64_t>("dim1"));
}

Outputs flip(const OpCall& call) {
  const Tensor& input = call.input(0);
  const int64_t size = size_along(input.shape(), call.dim());
  return outputs(read(input, narrowed(input.shape(), call.dim(), size - 1, size, -1)));
}

/// The op's dim, of an input that must have one.
int existing_dim(const OpCall& call) {
  require_ndim(call.input(0), "input", 1, kMaxDims);
  return call.dim();
}

// out[(i + shift) % size] = input[i]
Outputs roll(const OpCall& call) {
  const Tensor& input = call.input(0);
  const Lanes lanes(input.shape(), existing_dim(call));
  Tensor out = input;
  if (out.numel() == 0) return outputs(std::move(out));
  const int64_t block = lanes.size * lanes.inner;
  const int64_t wrapped = (call.attr<int64_t>("shift") % lanes.size + lanes.size) % lanes.size * lanes.inner;
  for (int64_t start = 0; start < out.numel(); start += block) {
    out.copy(start, input, start + block - wrapped, wrapped);
    out.copy(start + wrapped, input, start, block - wrapped);
  }
  return outputs(std::move(out));
}

// out[..., i, j] = j - i <= diagonal ? input[..., i, j] : 0
Outputs tril(const OpCall& call) {
  const Tensor& input = call.input(0);
  require_ndim(input, "input", 2, kMaxDims);
  const int64_t rows = input.shape()[input.ndim() - 2];
  const int64_t columns = input.shape().back();
  const int64_t diagonal = std::clamp(call.attr<int64_t>("diagonal"), -rows, columns);
  Tensor out(input.shape(), input.dtype());
  for (int64_t row = 0; row * columns < out.numel(); ++row)
    out.copy(row * columns, input, row * columns, std::min(row % rows + diagonal + 1, columns));
  return outputs(std::move(out));
}

// out = input[start:end:step], along dim
Outputs slice(const OpCall& call) {
  const Tensor& input = call.input(0);
  const int dim = existing_dim(call);
  const int64_t size = input.shape()[dim];
  const int64_t step = call.attr<int64_t>("step");
  if (step <= 0) throw OpError(fmt::format("step must be positive, not {}", step));
  const auto position = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t start = position(call.attr<int64_t>("start"));
  const int64_t end = position(call.attr<int64_t>("end"));
  return outputs(
      read(input, narrowed(input.shape(), dim, start, end > start ? (end - start - 1) / step + 1 : 0, step)));
}

// A negative amount crops.
Outputs pad(const OpCall& call) {
  const Tensor& input = call.input(0);
  const int dim = existing_dim(call);
  const auto amount = [&](const char* name) {
    return std::clamp(call.attr<int64_t>(name), -2 * kMaxElements, 2 * kMaxElements);
  };
  const int64_t before = amount("before");
  const int64_t after = amount("after");
  const int64_t size = input.shape()[dim];
  const int64_t kept = size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  if (kept < 0) throw OpError(fmt::format("it crops more than dim {} of size {} has", dim, size));
  const Tensor value = scalar_tensor(call.attr<double>("value"), input.dtype());
  Tensor out = Conformed(value, with_size(input.shape(), dim, size + before + after), input.dtype()).tensor();
  write(out, narrowed(out.shape(), dim, std::max<int64_t>(before, 0), kept),
        read(input, narrowed(input.shape(), dim, std::max<int64_t>(-before, 0), kept)));
  return outputs(std::move(out));
}

Sketch draw_t(Choices& choices) { return {{TensorType{choices.shape(0, 2), choices.dtype()}}}; }

Sketch draw_transpose(Choices& choices) {
  const TensorType input{choices.shape(), choices.dtype()};
  const int first = choices.dim_of(input.shape);
  // Counted on from the first, so that the simplest call swaps two different dims.
  const int second = (first + 1 + choices.dim_of(input.shape)) % std::max(input.shape.size(), 1);
  return {{input}, {{"dim0", first}, {"dim1", second}}};
}

/// A tensor and one of its dims.
struct Along {
  Along(Choices& choices, int min_ndim)
      : input{choices.shape(min_ndim), choices.dtype()},
        dim(choices.dim_of(input.shape)),
        size(size_along(input.shape, dim)) {}

  TensorType input;
  int dim;
  int64_t size;
};

Sketch draw_flip(Choices& choices) {
  const Along along(choices, 0);
  return {{along.input}, {{"dim", along.dim}}};
}

/// Swaps 0 and 1, so that the simplest choice of an amount does something.
int64_t one_first(int64_t amount) { return amount == 0 || amount == 1 ? 1 - amount : amount; }

Sketch draw_roll(Choices& choices) {
  const Along along(choices, 1);
  return {{along.input}, {{"dim", along.dim}, {"shift", one_first(draw_offset(choices, along.size))}}};
}

Sketch draw_tril(Choices& choices) {
  const TensorType input{choices.shape(2), choices.dtype()};
  const int64_t longest = std::max(input.shape.back(), input.shape[input.shape.size() - 2]);
  return {{input}, {{"diagonal", draw_offset(choices, longest)}}};
}

Sketch draw_slice(Choices& choices) {
  const Along along(choices, 1);
  const int64_t reach = along.size + 2;
  Sketch sketch{{along.input}, {{"dim", along.dim}, {"start", one_first(choices.integer(-reach, reach))}}};
  if (choices.flag()) {
    sketch.attrs.set("end", choices.integer(-reach, reach));
  } else {
    choices.skip();
  }
  sketch.attrs.set("step", choices.integer(1, reach));
  return sketch;
}

Sketch draw_pad(Choices& choices) {
  const Along along(choices, 1);
  const int64_t most = along.size + 8;
  const int64_t before = one_first(choices.integer(-along.size, most));
  const int64_t after = choices.integer(-along.size - std::min<int64_t>(before, 0), most);
  const double value = draw_fill(choices, along.input.dtype);
  return {{along.input}, {{"dim", along.dim}, {"before", before}, {"after", after}, {"value", value}}};
}

}  // namespace

std::vector<Op> rearranging_ops() {
  using enum AttrKind;
  const auto copying = [](const char* name, std::vector<AttrSpec> attrs, Outputs (*run)(const OpCall&),
                          Sketch (*draw)(Choices&)) {
    return Op{.name = name,
              .inputs = {unbounded("input")},
              .attrs = std::move(attrs),
              .run = run,
              .draw = draw,
              .copies = true};
  };
  return {
      copying("t", {}, t, draw_t),
      copying("transpose", {{"dim0", dim}, {"dim1", dim}}, transpose, draw_transpose),
      copying("flip", {{"dim", dim}}, flip, draw_flip),
      copying("roll", {{"dim", dim}, {"shift", integer}}, roll, draw_roll),
      copying("tril", {{"diagonal", integer, 0}}, tril, draw_tril),
      copying("slice",
              {{"dim", dim, 0}, {"start", integer, 0}, {"end", integer, INT64_MAX}, {"step", integer, 1}},
              slice, draw_slice),
      {.name = "pad",
       .inputs = {unbounded("input")},
       .attrs = {{"dim", dim}, {"before", integer, 0}, {"after", integer, 0}, {"value", real, 0.0}},
       .run = pad,
       .draw = draw_pad,
       .selects = always},
  };
}

}  // namespace spmdcheck::detail
