// Ops that give the same elements another shape, or join two tensors.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/ops/common/views.h"
#include "spmdcheck/oracles/scalar/casts.h"

namespace spmdcheck::detail {
namespace {

Outputs reshape(const OpCall& call) {
  Shape shape = call.attr<Shape>("shape");
  if (int64_t* open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size <= 0; }))
      throw OpError(fmt::format("shape {} does not determine the size of its -1",
                                to_string(call.attr<Shape>("shape"))));
    *open = call.input(0).numel() / volume(shape);
  }
  return outputs(reshaped(call.input(0), shape));
}

Outputs squeeze(const OpCall& call) {
  Shape shape;
  for (int64_t size : call.input(0).shape()) {
    if (size != 1) shape.push_back(size);
  }
  return outputs(reshaped(call.input(0), shape));
}

Tensor concatenated(const Tensor& input, const Tensor& other, int dim) {
  require_ndim(other, "other", input.ndim(), input.ndim());
  require_shape(other, "other", with_size(input.shape(), dim, other.shape()[dim]), "input");
  Tensor out(with_size(input.shape(), dim, input.shape()[dim] + other.shape()[dim]),
             promoted(input.dtype(), other.dtype()));
  int64_t start = 0;
  for (const Tensor* part : {&input, &other}) {
    const int64_t size = part->shape()[dim];
    write(out, narrowed(out.shape(), dim, start, size),
          Conformed(*part, part->shape(), out.dtype()).tensor());
    start += size;
  }
  return out;
}

Outputs cat(const OpCall& call) {
  const Tensor& input = call.input(0);
  const Tensor& other = call.input(1);
  require_ndim(input, "input", 1, kMaxDims);
  require_ndim(other, "other", 1, kMaxDims);
  // PyTorch passes over a tensor of shape [0], whatever the other's shape.
  const Shape nothing = {0};
  if (input.shape() != nothing && other.shape() != nothing)
    return outputs(concatenated(input, other, call.dim()));
  const Tensor& rest = input.shape() == nothing ? other : input;
  wrap_dim(call.attr<int64_t>("dim"), rest.ndim());
  return outputs(cast(rest, promoted(input.dtype(), other.dtype())));
}

Outputs stack(const OpCall& call) {
  const Shape& shape = call.input(0).shape();
  require_shape(call.input(1), "other", shape, "input");
  const int dim = wrap_dim(call.attr<int64_t>("dim"), shape.size() + 1);
  const Shape layer =
      joined(joined(dims_between(shape, 0, dim), {1}), dims_between(shape, dim, shape.size()));
  return outputs(concatenated(reshaped(call.input(0), layer), reshaped(call.input(1), layer), dim));
}

/// The sizes for a next dim that end where a dim of `from` does, after dims of `taken` elements; then 1.
InlineVector<int64_t, kMaxDims + 1> aligned_sizes(const Shape& from, int64_t taken) {
  InlineVector<int64_t, kMaxDims + 1> sizes;
  int64_t product = 1;
  for (int64_t size : from) {
    product *= size;
    if (size > 1 && product > taken && product % taken == 0) sizes.push_back(product / taken);
  }
  sizes.push_back(1);
  return sizes;
}

/// Any shape with as many elements as `from`. A dim that merges dims of `from` is chosen as such, so that it
/// still does when their sizes change.
Shape draw_regrouping(Choices& choices, const Shape& from) {
  constexpr int kCalls = 2 * kMaxDims;
  const int64_t count = volume(from);
  if (std::count(from.begin(), from.end(), 0) > 0) {
    Shape to = choices.shape(1);
    if (std::count(to.begin(), to.end(), 0) == 0) to[to.size() - 1] = 0;
    choices.skip(kCalls);
    return to;
  }
  const int ndim = choices.ndim(count == 1 ? 0 : 1);
  if (count > kMaxElements) {  // No such call is ever run.
    choices.skip(kCalls);
    return from;
  }
  Shape to;
  int64_t left = count;
  while (to.size() + 1 < ndim) {
    if (left == 1) {
      choices.skip(2);
      to.push_back(1);
    } else if (choices.flag()) {
      to.push_back(greatest_divisor(left, choices.size(2)));
    } else {
      const auto sizes = aligned_sizes(from, count / left);
      to.push_back(sizes[static_cast<int>(choices.option(sizes.size()))]);
    }
    left /= to.back();
  }
  choices.skip(kCalls - 2 * to.size());
  if (ndim > 0) to.push_back(left);
  return to;
}

Sketch draw_reshape(Choices& choices) {
  const DType dtype = choices.dtype();
  // A split is a merge run backwards, so either shape may be the one that is drawn freely.
  const bool backwards = choices.flag();
  const Shape free = choices.shape();
  const Shape derived = draw_regrouping(choices, free);
  return {{TensorType{backwards ? derived : free, dtype}}, {{"shape", backwards ? free : derived}}};
}

Sketch draw_cat(Choices& choices) {
  const TensorType input{choices.shape(1), choices.dtype()};
  const int dim = choices.dim_of(input.shape);
  const TensorType other{with_size(input.shape, dim, choices.size()),
                         draw_mostly(choices, input.dtype, choices.dtype())};
  Sketch sketch{{input, other}, {{"dim", dim}}};
  // An operand of shape [0] goes with any other.
  const int64_t passed_over = choices.option(16) - 14;
  if (passed_over >= 0) sketch.inputs[passed_over] = TensorType{{0}, other.dtype};
  return sketch;
}

Sketch draw_stack(Choices& choices) {
  const TensorType input{choices.shape(0, kMaxDims - 1), choices.dtype()};
  const TensorType other{input.shape, draw_mostly(choices, input.dtype, choices.dtype())};
  return {{input, other}, {{"dim", choices.dim_of(joined(input.shape, {2}))}}};
}

}  // namespace

std::vector<Op> reshaping_ops() {
  const std::vector<InputSpec> pair = {unbounded("input"), unbounded("other")};
  return {
      {.name = "reshape",
       .inputs = {{"input"}},
       .attrs = {{"shape", AttrKind::output_shape}},
       .run = reshape,
       .draw = draw_reshape,
       .copies = true},
      {.name = "squeeze", .inputs = {{"input"}}, .run = squeeze, .draw = draw_any_tensor, .copies = true},
      {.name = "cat",
       .inputs = pair,
       .attrs = {{"dim", AttrKind::dim, 0}},
       .run = cat,
       .draw = draw_cat,
       .selects = always},
      {.name = "stack",
       .inputs = pair,
       .attrs = {{"dim", AttrKind::new_dim, 0}},
       .run = stack,
       .draw = draw_stack,
       .selects = always},
  };
}

}  // namespace spmdcheck::detail
