// Ops that read or write whole slices of a tensor, one for each element of an index.

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// Calls `f(aimed, beside, length)` for each run of elements in the slices that `index` names along `dim` of
/// `table`: its offset in `table`, and in a tensor that has those slices one after another.
template <class F>
void for_each_slice(const Shape& table, int dim, const Tensor& index, const F& f) {
  const std::span<const int64_t> picks = index.values<int64_t>();
  const Lanes lanes(table, dim);
  for (int64_t pick : picks) {
    if (pick < 0 || pick >= lanes.size) throw_out_of_range(pick, lanes.size, dim);
  }
  int64_t beside = 0;
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (int64_t pick : picks) {
      f((outer * lanes.size + pick) * lanes.inner, beside, lanes.inner);
      beside += lanes.inner;
    }
  }
}

void copy_slices(const Tensor& table, int dim, const Tensor& index, Tensor& out) {
  for_each_slice(table.shape(), dim, index,
                 [&](int64_t from, int64_t to, int64_t length) { out.copy(to, table, from, length); });
}

void add_slices(const OpCall& call, int dim, const Tensor& index, const Tensor& slices, Tensor& table) {
  with_number(call, table.dtype(), [&]<class T>(T) {
    const std::span<T> totals = table.values<T>();
    const std::span<const T> updates = slices.values<T>();
    for_each_slice(table.shape(), dim, index, [&](int64_t to, int64_t from, int64_t length) {
      for (int64_t i = 0; i < length; ++i) totals[to + i] = plus(totals[to + i], updates[from + i]);
    });
  });
  if (table.dtype() == DType::boolean) table = rounded(std::move(table));
}

OutputTypes index_select_types(const TypeCall& call) {
  const TensorType& input = call.input(0);
  const TensorType& index = call.input(1);
  require_ndim(index, "index", 0, 1);
  require_index_dtype(index, "the index");
  if (input.ndim() == 0 && numel(index.shape) != 1)
    throw OpError("the index into a 0-dim input must have one element");
  return {{with_size(input.shape, call.dim(), numel(index.shape)), input.dtype}};
}

void index_select(const OpCall& call, Outputs& out) {
  copy_slices(call.input(0), call.dim(), call.input(1), out[0]);
}

OutputTypes index_add_types(const TypeCall& call) {
  require_shape(call.input(2), "source", index_select_types(call)[0].shape, "input and index");
  require_dtype(call.input(2), "source", call.input(0).dtype, "input");
  return like_input(call);
}

void index_add(const OpCall& call, Outputs& out) {
  copy_input(call, out);
  add_slices(call, call.dim(), call.input(1), call.input(2), out[0]);
}

/// The shape of `table[index]`.
Shape lookup_shape(const Shape& table, const Shape& index) {
  return joined(index, dims_between(table, 1, table.size()));
}

OutputTypes index_put_types(const TypeCall& call) {
  require_ndim(call.input(0), "input", 1, kMaxDims);
  require_index_dtype(call.input(1), "index");
  require_dtype(call.input(2), "values", call.input(0).dtype, "input");
  require_broadcasts(call.input(2).shape, lookup_shape(call.input(0).shape, call.input(1).shape));
  return like_input(call);
}

// out[index] = values, or += values
void index_put(const OpCall& call, Outputs& out) {
  copy_input(call, out);
  Tensor& table = out[0];
  Tensor index = call.input(1);
  const int64_t rows = table.shape()[0];
  for (int64_t& pick : index.values<int64_t>()) pick += pick < 0 && pick >= -rows ? rows : 0;
  const Conformed values(call.input(2), {lookup_shape(table.shape(), index.shape()), table.dtype()});
  if (call.attr<bool>("accumulate")) return add_slices(call, 0, index, values.tensor(), table);
  for_each_slice(table.shape(), 0, index, [&](int64_t to, int64_t from, int64_t length) {
    table.copy(to, values.tensor(), from, length);
  });
}

Shape embedded_shape(const TensorType& weight, const TensorType& indices) {
  require_ndim(weight, "weight", 2, 2);
  require_index_dtype(indices, "the index");
  return lookup_shape(weight.shape, indices.shape);
}

OutputTypes embedding_types(const TypeCall& call) {
  return {{embedded_shape(call.input(0), call.input(1)), call.input(0).dtype}};
}

void embedding(const OpCall& call, Outputs& out) { copy_slices(call.input(0), 0, call.input(1), out[0]); }

OutputTypes embedding_backward_types(const TypeCall& call) {
  require_floating(call.input(0), "grad");
  require_shape(call.input(0), "grad", embedded_shape(call.input(2), call.input(1)), "indices and weight");
  return {{call.input(2).shape, call.input(0).dtype}};
}

void embedding_backward(const OpCall& call, Outputs& out) {
  add_slices(call, 0, call.input(1), call.input(0), out[0]);
}

/// A dim that an index points into has a slot, unless the index is empty.
Shape with_a_slot(const Shape& table, int dim, const Shape& index) {
  const bool has_picks = std::count(index.begin(), index.end(), 0) == 0;
  return has_picks && size_along(table, dim) == 0 ? with_size(table, dim, 1) : table;
}

Sketch draw_selection(Choices& choices, bool with_source) {
  const TensorType table{choices.shape(), choices.dtype()};
  const int dim = choices.dim_of(table.shape);
  if (table.shape.empty()) choices.skip();
  TensorType index{{table.shape.empty() ? 1 : choices.size()}, choices.index_dtype()};
  const int64_t picks = index.shape[0];
  if (choices.rarely() && picks == 1) index.shape = {};
  Sketch sketch{{TensorType{with_a_slot(table.shape, dim, index.shape), table.dtype}, index}, {{"dim", dim}}};
  if (with_source) sketch.inputs.emplace_back(TensorType{with_size(table.shape, dim, picks), table.dtype});
  return sketch;
}

Sketch draw_index_select(Choices& choices) { return draw_selection(choices, /*with_source=*/false); }
Sketch draw_index_add(Choices& choices) { return draw_selection(choices, /*with_source=*/true); }

/// A table, and an index of any shape into its rows.
struct Lookup {
  Lookup(Choices& choices, const TensorType& drawn)
      : table(drawn), index{choices.shape(0, kMaxDims + 1 - drawn.shape.size()), choices.index_dtype()} {
    table.shape = with_a_slot(table.shape, 0, index.shape);
  }

  Shape result() const { return lookup_shape(table.shape, index.shape); }

  TensorType table;
  TensorType index;
};

Sketch draw_index_put(Choices& choices) {
  const Lookup lookup(choices, {choices.shape(1), choices.dtype()});
  const TensorType values{Broadcaster(choices, lookup.result()).operand(), lookup.table.dtype};
  return {{lookup.table, lookup.index, values}, {{"accumulate", choices.flag()}}};
}

Sketch draw_embedding(Choices& choices) {
  const Lookup lookup(choices, {choices.shape(2, 2), choices.dtype()});
  return {{lookup.table, lookup.index}};
}

Sketch draw_embedding_backward(Choices& choices) {
  const Lookup lookup(choices, {choices.shape(2, 2), choices.floating_dtype()});
  return {{TensorType{lookup.result(), lookup.table.dtype}, lookup.index, lookup.table}};
}

}  // namespace

std::vector<Op> lookup_ops() {
  const InputSpec index{"index", Domain::index, "input"};
  const InputSpec indices{"indices", Domain::index, "weight"};
  const AttrSpec dim{"dim", AttrKind::dim};
  return {
      {.name = "index_select",
       .inputs = {unbounded("input"), index},
       .attrs = {dim},
       .types = index_select_types,
       .compute = index_select,
       .draw = draw_index_select,
       .copies = true,
       .formula = formulas::index_select},
      {.name = "index_add",
       .inputs = {unbounded("input"), index, unbounded("source")},
       .attrs = {dim},
       .types = index_add_types,
       .compute = index_add,
       .draw = draw_index_add,
       .formula = formulas::index_add},
      {.name = "index_put",
       .inputs = {unbounded("input"),
                  {.name = "index", .domain = Domain::index, .into = "input", .wraps = true},
                  unbounded("values")},
       .attrs = {{"accumulate", AttrKind::boolean, false}},
       .types = index_put_types,
       .compute = index_put,
       .draw = draw_index_put,
       .selects = [](const Attrs& attrs) { return !attrs.get<bool>("accumulate"); },
       .formula = formulas::index_put},
      {.name = "embedding",
       .inputs = {{"weight"}, indices},
       .types = embedding_types,
       .compute = embedding,
       .draw = draw_embedding,
       .copies = true,
       .formula = formulas::embedding},
      {.name = "embedding_backward",
       .inputs = {{"grad"}, indices, {"weight"}},
       .outputs = {"grad_weight"},
       .types = embedding_backward_types,
       .compute = embedding_backward,
       .draw = draw_embedding_backward,
       .formula = formulas::embedding_backward},
  };
}

}  // namespace spmdcheck::detail
