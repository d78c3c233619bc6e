// Ops that move, drop, repeat or add elements.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// Where the elements of an op's result lie in its input.
using ViewOf = View(const TensorType& input, const Attrs& attrs);

template <ViewOf kView>
OutputTypes view_types(const TypeCall& call) {
  return {{kView(call.input(0), call.attrs()).shape, call.input(0).dtype}};
}

template <ViewOf kView>
void read_view(const OpCall& call, Outputs& out) {
  read(call.input(0), kView(call.input(0).type(), call.attrs()), out[0]);
}

View swapped(const TensorType& input, int64_t a, int64_t b) {
  View view(input.shape);
  view.swap_dims(wrap_dim(a, input.ndim()), wrap_dim(b, input.ndim()));
  return view;
}

View t(const TensorType& input, const Attrs& /*attrs*/) {
  require_ndim(input, "input", 0, 2);
  return swapped(input, 0, -1);
}

View transpose(const TensorType& input, const Attrs& attrs) {
  return swapped(input, attrs.get<int64_t>("dim0"), attrs.get<int64_t>("dim1"));
}

View flip(const TensorType& input, const Attrs& attrs) {
  const int dim = wrap_dim(attrs.get<int64_t>("dim"), input.ndim());
  const int64_t size = size_along(input.shape, dim);
  return narrowed(input.shape, dim, size - 1, size, -1);
}

/// The op's dim, of an input that must have one.
int existing_dim(const TensorType& input, const Attrs& attrs) {
  require_ndim(input, "input", 1, kMaxDims);
  return wrap_dim(attrs.get<int64_t>("dim"), input.ndim());
}

// out = input[start:end:step], along dim
View slice(const TensorType& input, const Attrs& attrs) {
  const int dim = existing_dim(input, attrs);
  const int64_t size = input.shape[dim];
  const int64_t step = attrs.get<int64_t>("step");
  if (step <= 0) throw OpError(fmt::format("step must be positive, not {}", step));
  const auto position = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t start = position(attrs.get<int64_t>("start"));
  const int64_t end = position(attrs.get<int64_t>("end"));
  return narrowed(input.shape, dim, start, end > start ? (end - start - 1) / step + 1 : 0, step);
}

OutputTypes slice_backward_types(const TypeCall& call) {
  const TensorType input{call.attr<Shape>("input_sizes"), call.input(0).dtype};
  stated_numel(input.shape);
  require_shape(call.input(0), "grad", slice(input, call.attrs()).shape, "the slice");
  return {input};
}

void slice_backward(const OpCall& call, Outputs& out) {
  write(out[0], slice(out[0].type(), call.attrs()), call.input(0));
}

// out = input[index], along dim
View select(const TensorType& input, const Attrs& attrs) {
  const int dim = existing_dim(input, attrs);
  const int64_t size = input.shape[dim];
  const int64_t index = attrs.get<int64_t>("index");
  if (index < -size || index >= size) throw_out_of_range(index, size, dim);
  View view = narrowed(input.shape, dim, index < 0 ? index + size : index, 1);
  for (Shape* list : {&view.shape, &view.strides})
    *list = joined(dims_between(*list, 0, dim), dims_between(*list, dim + 1, input.ndim()));
  return view;
}

View permute(const TensorType& input, const Attrs& attrs) {
  const auto& dims = attrs.get<Shape>("dims");
  const View whole(input.shape);
  View view = whole;
  DimSet seen;
  for (int d = 0; d < dims.size() && dims.size() == input.ndim(); ++d) {
    const int from = wrap_dim(dims[d], input.ndim());
    seen.set(from);
    view.shape[d] = whole.shape[from];
    view.strides[d] = whole.strides[from];
  }
  if (dims.size() != input.ndim() || seen != dims_from(0, input.ndim()))
    throw OpError(
        fmt::format("dims {} must name each dim of {} once", to_string(dims), to_string(input.shape)));
  return view;
}

View expand(const TensorType& input, const Attrs& attrs) {
  Shape size = attrs.get<Shape>("size");
  const int added = size.size() - input.ndim();
  for (int d = std::max(added, 0); d < size.size() && added >= 0; ++d)
    size[d] = size[d] == -1 ? input.shape[d - added] : size[d];
  stated_numel(size);
  require_broadcasts(input.shape, size);
  View view(input.shape);
  view.expand(size);
  return view;
}

OutputTypes roll_types(const TypeCall& call) {
  existing_dim(call.input(0), call.attrs());
  return like_input(call);
}

// out[(i + shift) % size] = input[i]
void roll(const OpCall& call, Outputs& out) {
  const Tensor& input = call.input(0);
  if (input.numel() == 0) return;
  const Lanes lanes(input.shape(), call.dim());
  const int64_t block = lanes.size * lanes.inner;
  const int64_t wrapped = (call.attr<int64_t>("shift") % lanes.size + lanes.size) % lanes.size * lanes.inner;
  for (int64_t start = 0; start < input.numel(); start += block) {
    out[0].copy(start, input, start + block - wrapped, wrapped);
    out[0].copy(start + wrapped, input, start, block - wrapped);
  }
}

OutputTypes tril_types(const TypeCall& call) {
  require_ndim(call.input(0), "input", 2, kMaxDims);
  return like_input(call);
}

// out[..., i, j] = j - i <= diagonal ? input[..., i, j] : 0
void tril(const OpCall& call, Outputs& out) {
  const Tensor& input = call.input(0);
  const int64_t rows = input.shape()[input.ndim() - 2];
  const int64_t columns = input.shape().back();
  const int64_t diagonal = std::clamp(call.attr<int64_t>("diagonal"), -rows, columns);
  for (int64_t row = 0; row * columns < input.numel(); ++row)
    out[0].copy(row * columns, input, row * columns, std::min(row % rows + diagonal + 1, columns));
}

/// A negative amount crops.
struct Padding {
  static constexpr int64_t kFarthest = int64_t{1} << 61;

  Padding(const TensorType& input, const Attrs& attrs)
      : dim(existing_dim(input, attrs)),
        before(std::clamp(attrs.get<int64_t>("before"), -kFarthest, kFarthest)),
        after(std::clamp(attrs.get<int64_t>("after"), -kFarthest, kFarthest)),
        kept(input.shape[dim] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0)) {}

  int dim;
  int64_t before;
  int64_t after;
  int64_t kept;
};

OutputTypes pad_types(const TypeCall& call) {
  TensorType out = call.input(0);
  const auto [dim, before, after, kept] = Padding(out, call.attrs());
  if (kept < 0) throw OpError(fmt::format("it crops more than dim {} of size {} has", dim, out.shape[dim]));
  require_holds(out.dtype, call.attr<double>("value"));
  if (__builtin_add_overflow(out.shape[dim], before + after, &out.shape[dim]))
    throw OpError("the size of the result does not fit in 63 bits");
  return {out};
}

void pad(const OpCall& call, Outputs& out) {
  const Tensor& input = call.input(0);
  const auto [dim, before, after, kept] = Padding(input.type(), call.attrs());
  View everywhere(Shape{});
  everywhere.expand(out[0].shape());
  read(scalar_tensor(call.attr<double>("value"), input.dtype()), everywhere, out[0]);
  write(out[0], narrowed(out[0].shape(), dim, std::max<int64_t>(before, 0), kept),
        read(input, narrowed(input.shape(), dim, std::max<int64_t>(-before, 0), kept)));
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

Sketch draw_slice_backward(Choices& choices) {
  Sketch sketch = draw_slice(choices);
  const TensorType input = sketch.inputs[0].value_or(TensorType{});
  if (sketch.attrs.find("end") == nullptr) sketch.attrs.set("end", INT64_MAX);
  sketch.inputs[0] = {slice(input, sketch.attrs).shape, input.dtype};
  sketch.attrs.set("input_sizes", input.shape);
  return sketch;
}

Sketch draw_select(Choices& choices) {
  Along along(choices, 1);
  along.input.shape[along.dim] = along.size = std::max<int64_t>(along.size, 1);
  return {{along.input}, {{"dim", along.dim}, {"index", choices.integer(-along.size, along.size - 1)}}};
}

Sketch draw_permute(Choices& choices) {
  const TensorType input{choices.shape(), choices.dtype()};
  Shape dims;
  for (int d = input.ndim() - 1; d >= 0; --d) dims.push_back(d);
  for (int d = 0; d < dims.size(); ++d)
    std::swap(dims[d], dims[d + static_cast<int>(choices.option(dims.size() - d))]);
  choices.skip(kMaxDims - dims.size());
  if (choices.rarely() && !dims.empty()) dims[0] -= dims.size();
  return {{input}, {{"dims", dims}}};
}

Sketch draw_expand(Choices& choices) {
  const TensorType out{choices.shape(), choices.dtype()};
  Shape shape = Broadcaster(choices, out.shape).operand();
  // Broadcasting is rare elsewhere, and here it is the point.
  if (const int dim = choices.dim_of(shape); !choices.rarely()) shape = with_size(shape, dim, 1);
  return {{TensorType{shape, out.dtype}}, {{"size", out.shape}}};
}

Sketch draw_pad(Choices& choices) {
  const Along along(choices, 1);
  const int64_t most = along.size + 8;
  const int64_t before = one_first(choices.integer(-along.size, most));
  const int64_t after = choices.integer(-along.size - std::min<int64_t>(before, 0), most);
  const double value = draw_fill(choices, along.input.dtype);
  return {{along.input}, {{"dim", along.dim}, {"before", before}, {"after", after}, {"value", value}}};
}

Op copying(const char* name, std::vector<AttrSpec> attrs, OutputTypes (*types)(const TypeCall&),
           void (*compute)(const OpCall&, Outputs&), Sketch (*draw)(Choices&), formulas::Statement* formula) {
  return {.name = name,
          .inputs = {unbounded("input")},
          .attrs = std::move(attrs),
          .types = types,
          .compute = compute,
          .draw = draw,
          .copies = true,
          .formula = formula};
}

template <ViewOf kView>
Op viewing(const char* name, const std::vector<AttrSpec>& attrs, Sketch (*draw)(Choices&),
           formulas::Statement* formula) {
  return copying(name, attrs, view_types<kView>, read_view<kView>, draw, formula);
}

}  // namespace

std::vector<Op> rearranging_ops() {
  using enum AttrKind;
  const std::vector<AttrSpec> bounds = {
      {"dim", dim, 0}, {"start", integer, 0}, {"end", integer, INT64_MAX}, {"step", integer, 1}};
  Op spreading = copying("slice_backward", bounds, slice_backward_types, slice_backward, draw_slice_backward,
                         formulas::slice_backward);
  spreading.inputs[0].name = "grad";
  spreading.attrs.insert(spreading.attrs.begin(), {"input_sizes", output_shape});
  spreading.outputs = {"grad_input"};
  return {
      viewing<t>("t", {}, draw_t, formulas::t),
      viewing<transpose>("transpose", {{"dim0", dim}, {"dim1", dim}}, draw_transpose, formulas::transpose),
      viewing<flip>("flip", {{"dim", dim}}, draw_flip, formulas::flip),
      viewing<permute>("permute", {{"dims", permutation}}, draw_permute, formulas::permute),
      viewing<expand>("expand", {{.name = "size", .kind = output_shape, .aliases = {"sizes", "shape"}}},
                      draw_expand, formulas::expand),
      viewing<select>("select", {{"dim", dim}, {"index", integer}}, draw_select, formulas::select),
      viewing<slice>("slice", bounds, draw_slice, formulas::slice),
      spreading,
      copying("roll", {{"dim", dim}, {"shift", integer}}, roll_types, roll, draw_roll, formulas::roll),
      copying("tril", {{"diagonal", integer, 0}}, tril_types, tril, draw_tril, formulas::tril),
      {.name = "pad",
       .inputs = {unbounded("input")},
       .attrs = {{"dim", dim}, {"before", integer, 0}, {"after", integer, 0}, {"value", real, 0.0}},
       .types = pad_types,
       .compute = pad,
       .draw = draw_pad,
       .selects = always,
       .formula = formulas::pad},
  };
}

}  // namespace spmdcheck::detail
