// Ops that give the same elements another shape, or join or make a list of tensors.

#include <fmt/core.h>

#include <numeric>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

OutputTypes reshape_types(const TypeCall& call) {
  const TensorType& input = call.input(0);
  Shape shape = call.attr<Shape>("shape");
  if (int64_t* open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    if (std::ranges::any_of(shape, [](int64_t size) { return size <= 0; }))
      throw OpError(fmt::format("shape {} does not determine the size of its -1",
                                to_string(call.attr<Shape>("shape"))));
    *open = numel(input.shape) / stated_numel(shape);
  }
  if (stated_numel(shape) != numel(input.shape)) {
    throw OpError(fmt::format("shape {} does not have the {} elements of {}", to_string(shape),
                              numel(input.shape), to_string(input.shape)));
  }
  return {{shape, input.dtype}};
}

OutputTypes squeeze_types(const TypeCall& call) {
  Shape shape;
  for (int64_t size : call.input(0).shape) {
    if (size != 1) shape.push_back(size);
  }
  return {{shape, call.input(0).dtype}};
}

OutputTypes unsqueeze_types(const TypeCall& call) {
  const Shape& shape = call.input(0).shape;
  const int dim = wrap_dim(call.attr<int64_t>("dim"), shape.size() + 1);
  return {{joined(joined(dims_between(shape, 0, dim), {1}), dims_between(shape, dim, shape.size())),
           call.input(0).dtype}};
}

OutputTypes split_types(const TypeCall& call) {
  const TensorType& input = call.input(0);
  require_ndim(input, "input", 1, kMaxDims);
  const int64_t size = input.shape[call.dim()];
  OutputTypes parts;
  int64_t left = size;
  const auto take = [&](int64_t part) {
    if (part < 0 || part > left)
      throw OpError(fmt::format("split_size does not add up to the size {}", size));
    if (parts.size() == kMaxInputs)
      throw OpError(fmt::format("it is past the limit of {} parts", kMaxInputs));
    parts.push_back({with_size(input.shape, call.dim(), part), input.dtype});
    left -= part;
  };
  if (const auto* list = std::get_if<Shape>(call.attrs().find("split_size"))) {
    std::ranges::for_each(*list, take);
  } else if (const auto* each = std::get_if<int64_t>(call.attrs().find("split_size"))) {
    if (*each == 0 && size > 0) throw OpError("split_size is 0, and the dim is not empty");
    while (left > 0 || parts.empty()) take(std::min(*each, left));
  }
  if (left > 0 || parts.empty()) take(-1);
  return parts;
}

void split(const OpCall& call, Outputs& out) {
  int64_t start = 0;
  for (Tensor& part : out) {
    read(call.input(0), narrowed(call.input(0).shape(), call.dim(), start, part.shape()[call.dim()]), part);
    start += part.shape()[call.dim()];
  }
}

std::string listed_name(size_t i) { return i == 0 ? "input" : i == 1 ? "other" : fmt::format("other{}", i); }

DType common_dtype(const TypeCall& call) {
  DType dtype = call.input(0).dtype;
  for (const TensorType* input : call.inputs()) dtype = promoted(dtype, input->dtype);
  return dtype;
}

OutputTypes cat_types(const TypeCall& call) {
  const std::span<const TensorType* const> inputs = call.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) require_ndim(*inputs[i], listed_name(i), 1, kMaxDims);
  // PyTorch passes over a tensor of shape [0], whatever the others' shapes.
  const Shape nothing = {0};
  size_t first = 0;
  while (first + 1 < inputs.size() && inputs[first]->shape == nothing) ++first;
  Shape shape = inputs[first]->shape;
  const int dim = wrap_dim(call.attr<int64_t>("dim"), shape.size());
  for (size_t i = first + 1; i < inputs.size(); ++i) {
    if (inputs[i]->shape == nothing) continue;
    require_ndim(*inputs[i], listed_name(i), shape.size(), shape.size());
    require_shape(*inputs[i], listed_name(i), with_size(shape, dim, inputs[i]->shape[dim]),
                  listed_name(first));
    if (__builtin_add_overflow(shape[dim], inputs[i]->shape[dim], &shape[dim]))
      throw OpError("the size of the result does not fit in 63 bits");
  }
  return {{shape, common_dtype(call)}};
}

OutputTypes stack_types(const TypeCall& call) {
  const Shape& shape = call.input(0).shape;
  for (size_t i = 1; i < call.inputs().size(); ++i)
    require_shape(call.input(i), listed_name(i), shape, "input");
  const int dim = wrap_dim(call.attr<int64_t>("dim"), shape.size() + 1);
  const Shape front = joined(dims_between(shape, 0, dim), {std::ssize(call.inputs())});
  return {{joined(front, dims_between(shape, dim, shape.size())), common_dtype(call)}};
}

/// Lays the inputs one after another along the output's `dim`.
void concatenate(const OpCall& call, Outputs& out) {
  const Shape& shape = out[0].shape();
  const int dim = wrap_dim(call.attr<int64_t>("dim"), shape.size());
  int64_t start = 0;
  for (const Tensor* part : call.inputs()) {
    if (part->numel() == 0) continue;
    const int64_t size = part->numel() / Lanes(shape, dim).count();
    write(out[0], narrowed(shape, dim, start, size),
          Conformed(*part, {part->shape(), out[0].dtype()}).tensor());
    start += size;
  }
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

Sketch draw_cat(Choices& choices, int count) {
  const TensorType input{choices.shape(1), choices.dtype()};
  const int dim = choices.dim_of(input.shape);
  Sketch sketch{{input}, {{"dim", dim}}};
  TensorType other = input;
  while (std::ssize(sketch.inputs) < count) {
    other = {with_size(input.shape, dim, choices.size()), draw_mostly(choices, input.dtype, choices.dtype())};
    sketch.inputs.emplace_back(other);
  }
  // An operand of shape [0] goes with any other.
  const int64_t passed_over = choices.option(14 + count) - 14;
  if (passed_over >= 0 && count > 1) sketch.inputs[passed_over] = TensorType{{0}, other.dtype};
  return sketch;
}

Sketch draw_stack(Choices& choices, int count) {
  const TensorType input{choices.shape(0, kMaxDims - 1), choices.dtype()};
  Sketch sketch{{input}};
  while (std::ssize(sketch.inputs) < count)
    sketch.inputs.emplace_back(TensorType{input.shape, draw_mostly(choices, input.dtype, choices.dtype())});
  sketch.attrs.set("dim", choices.dim_of(joined(input.shape, {count})));
  return sketch;
}

Sketch draw_unsqueeze(Choices& choices) {
  const TensorType input{choices.shape(0, kMaxDims - 1), choices.dtype()};
  return {{input}, {{"dim", choices.dim_of(joined(input.shape, {1}))}}};
}

Sketch draw_split(Choices& choices, int count) {
  TensorType input{choices.shape(1), choices.dtype()};
  const int dim = choices.dim_of(input.shape);
  int64_t& size = input.shape[dim];
  AttrValue split_size = std::max<int64_t>(size, 1);
  if (choices.flag() && count <= kMaxDims) {
    Shape sizes = {size};
    while (sizes.size() < count) sizes.push_back(choices.size());
    size = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    split_size = sizes;
  } else if (count > 1) {
    const int64_t each = std::max<int64_t>(size, 1);
    size = each * count - choices.integer(0, each - 1);
    choices.skip(count - 2);
  }
  return {{input}, {{"split_size", split_size}, {"dim", dim}}};
}

Op splitting(int count) {
  Op op{.name = "split",
        .inputs = {unbounded("input")},
        .attrs = {{.name = "split_size",
                   .kind = AttrKind::integers,
                   .aliases = {"split_size_or_sections", "split_sizes"}},
                  {"dim", AttrKind::dim, 0}},
        .outputs = {},
        .types = split_types,
        .compute = split,
        .draw = [=](Choices& choices) { return draw_split(choices, count); },
        .copies = true,
        .with_outputs = splitting,
        .formula = formulas::split};
  for (int i = 0; i < count; ++i) op.outputs.push_back(fmt::format("output{}", i));
  return op;
}

Op joining(const char* name, AttrKind dim, OutputTypes (*types)(const TypeCall&),
           Sketch (*draw)(Choices&, int), formulas::Statement* formula, int count = 2) {
  Op op{.name = name,
        .inputs = {},
        .attrs = {{"dim", dim, 0}},
        .types = types,
        .compute = concatenate,
        .draw = [=](Choices& choices) { return draw(choices, count); },
        .selects = always,
        .with_inputs = [=](int other_count) { return joining(name, dim, types, draw, formula, other_count); },
        .formula = formula};
  for (int i = 0; i < count; ++i) op.inputs.push_back(unbounded(listed_name(i)));
  return op;
}

}  // namespace

std::vector<Op> reshaping_ops() {
  return {
      {.name = "reshape",
       .inputs = {{"input"}},
       .attrs = {{.name = "shape", .kind = AttrKind::output_shape, .aliases = {"size"}}},
       .types = reshape_types,
       .compute = copy_input,
       .draw = draw_reshape,
       .copies = true,
       .formula = formulas::reshape},
      {.name = "squeeze",
       .inputs = {{"input"}},
       .types = squeeze_types,
       .compute = copy_input,
       .draw = draw_any_tensor,
       .copies = true,
       .formula = formulas::squeeze},
      {.name = "unsqueeze",
       .inputs = {{"input"}},
       .attrs = {{"dim", AttrKind::new_dim}},
       .types = unsqueeze_types,
       .compute = copy_input,
       .draw = draw_unsqueeze,
       .copies = true,
       .formula = formulas::unsqueeze},
      splitting(2),
      joining("cat", AttrKind::dim, cat_types, draw_cat, formulas::cat),
      joining("stack", AttrKind::new_dim, stack_types, draw_stack, formulas::stack),
  };
}

}  // namespace spmdcheck::detail
