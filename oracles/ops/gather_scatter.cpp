// Ops that read or write along one dim through an index tensor.

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

enum class Reduce : uint8_t { sum, prod, mean, amax, amin };
constexpr std::array<std::string_view, 5> kReduceNames = {"sum", "prod", "mean", "amax", "amin"};

Reduce reduce_named(std::string_view name) {
  const auto* found = std::find(kReduceNames.begin(), kReduceNames.end(), name);
  if (found == kReduceNames.end()) {
    throw OpError(unknown_name("reduce", name, {kReduceNames.begin(), kReduceNames.end()}));
  }
  return static_cast<Reduce>(found - kReduceNames.begin());
}

template <class T>
T reduced(Reduce reduce, T total, T update) {
  switch (reduce) {
    case Reduce::prod:
      return times(total, update);
    case Reduce::amax:
      return greater_of(total, update);
    case Reduce::amin:
      return lesser_of(total, update);
    default:
      return plus(total, update);
  }
}

template <class T>
T mean_of(T sum, int64_t count) {
  return sum / static_cast<double>(count);
}
int64_t mean_of(int64_t sum, int64_t count) { return sum / count - (sum % count < 0 ? 1 : 0); }

OutputTypes scattered_types(const TensorType& input, const TensorType& index, const TensorType& src,
                            int dim) {
  require_index_dtype(index, "index");
  require_within(index, input, "input", dim);
  require_within(index, src, "src", -1);
  require_dtype(src, "src", input.dtype, "input");
  return {input};
}

OutputTypes scatter_types(const TypeCall& call) {
  return scattered_types(call.input(0), call.input(1), call.input(2), call.dim());
}

// out[i, with i[dim] replaced by index[i]] = reduce(that element, src[i])
void scatter(const OpCall& call, const Tensor& index, const Tensor& src, Reduce reduce, bool include_self,
             Tensor& out) {
  if (out.dtype() == DType::boolean && reduce == Reduce::sum) reduce = Reduce::amax;
  const bool counted = reduce == Reduce::mean || !include_self;
  std::vector<int64_t> counts(counted ? out.numel() : 0, include_self ? 1 : 0);
  with_number(call, out.dtype(), [&]<class T>(T) {
    const std::span<T> totals = out.values<T>();
    const std::span<const T> updates = src.values<T>();
    for_each_pick(index, call.dim(), out.shape(), src.shape(), [&](int64_t to, int64_t from) {
      const bool first = counted && counts[to]++ == 0;
      totals[to] = first ? updates[from] : reduced(reduce, totals[to], updates[from]);
    });
    if (reduce != Reduce::mean) return;
    for (size_t i = 0; i < totals.size(); ++i)
      totals[i] = mean_of(totals[i], std::max<int64_t>(counts[i], 1));
  });
}

OutputTypes gather_types(const TypeCall& call) {
  const int dim = call.dim();
  require_index_dtype(call.input(1), "index");
  require_within(call.input(1), call.input(0), "input", dim);
  return {{call.input(1).shape, call.input(0).dtype}};
}

// out[i] = input[i, with i[dim] replaced by index[i]]
void gather(const OpCall& call, Outputs& out) {
  const Tensor& input = call.input(0);
  with_storage_type(input.dtype(), [&]<class T>(T) {
    const std::span<T> picked = out[0].values<T>();
    const std::span<const T> values = input.values<T>();
    for_each_pick(call.input(1), call.dim(), input.shape(), out[0].shape(),
                  [&](int64_t from, int64_t to) { picked[to] = values[from]; });
  });
}

OutputTypes gather_backward_types(const TypeCall& call) {
  const TensorType& grad = call.input(0);
  require_within(call.input(2), grad, "grad", -1);
  return scattered_types({call.input(1).shape, grad.dtype}, call.input(2), grad, call.dim());
}

void gather_backward(const OpCall& call, Outputs& out) {
  scatter(call, call.input(2), call.input(0), Reduce::sum, true, out[0]);
}

void whole_gather_backward(const OpCall& call) {
  require_shape(call.input(0).type(), "grad", call.input(2).shape(), "index");
}

void scatter_add(const OpCall& call, Outputs& out) {
  copy_input(call, out);
  scatter(call, call.input(1), call.input(2), Reduce::sum, true, out[0]);
}

OutputTypes scatter_reduce_types(const TypeCall& call) {
  if (reduce_named(call.attr<std::string>("reduce")) == Reduce::mean && call.input(0).dtype == DType::boolean)
    throw OpError("the mean of bool values is not defined");
  return scatter_types(call);
}

void scatter_reduce(const OpCall& call, Outputs& out) {
  copy_input(call, out);
  scatter(call, call.input(1), call.input(2), reduce_named(call.attr<std::string>("reduce")),
          call.attr<bool>("include_self"), out[0]);
}

bool keeps_an_extreme(const Attrs& attrs) {
  return reduce_named(attrs.get<std::string>("reduce")) >= Reduce::amax;
}

// out[i, with i[dim] replaced by index[i]] = src[i]; of several for one slot, the last
void overwrite(const OpCall& call, Outputs& out) {
  const Tensor& src = call.input(2);
  copy_input(call, out);
  for_each_pick(call.input(1), call.dim(), out[0].shape(), src.shape(),
                [&](int64_t to, int64_t from) { out[0].copy(to, src, from); });
}

/// An index, and the tensor that it points into: at least as large off `dim`, and of any size along it.
struct Picks {
  explicit Picks(Choices& choices)
      : index{choices.shape(), choices.index_dtype()},
        dim(choices.dim_of(index.shape)),
        input{choices.shape_around(index.shape), choices.dtype()} {
    // Along dim, the shape around the index covers "equal" and "larger"; this adds "smaller".
    const bool unrelated = choices.flag();
    const int64_t size = choices.size(/*least=*/index.is_empty() ? 0 : 1);
    if (unrelated) input.shape = with_size(input.shape, dim, size);
  }

  TensorType index;
  int dim;
  TensorType input;
};

Sketch draw_gather(Choices& choices) {
  const Picks picks(choices);
  return {{picks.input, picks.index}, {{"dim", picks.dim}}};
}

Sketch draw_gather_backward(Choices& choices) {
  const Picks picks(choices);
  return {{TensorType{picks.index.shape, picks.input.dtype}, picks.input, picks.index}, {{"dim", picks.dim}}};
}

/// The index is no longer than the input along dim either, so that it need not repeat.
Sketch draw_scatter(Choices& choices) {
  const TensorType index{choices.shape(), choices.index_dtype()};
  const TensorType input{choices.shape_around(index.shape), choices.dtype()};
  return {{input, index, TensorType{choices.shape_around(index.shape), input.dtype}},
          {{"dim", choices.dim_of(index.shape)}}};
}

Sketch draw_scatter_add(Choices& choices) {
  const Picks picks(choices);
  const TensorType src{choices.shape_around(picks.index.shape), picks.input.dtype};
  return {{picks.input, picks.index, src}, {{"dim", picks.dim}}};
}

Sketch draw_scatter_reduce(Choices& choices) {
  Sketch sketch = draw_scatter_add(choices);
  std::string_view reduce = kReduceNames[choices.option(kReduceNames.size())];
  if (reduce == "mean" && sketch.inputs[0].value_or(TensorType{}).dtype == DType::boolean) reduce = "sum";
  sketch.attrs.set("reduce", std::string(reduce));
  sketch.attrs.set("include_self", choices.flag(true));
  return sketch;
}

}  // namespace

std::vector<Op> gather_scatter_ops() {
  const InputSpec index{"index", Domain::index, "input"};
  const AttrSpec dim{"dim", AttrKind::dim};
  return {
      {.name = "gather",
       .inputs = {unbounded("input"), index},
       .attrs = {dim},
       .types = gather_types,
       .compute = gather,
       .draw = draw_gather,
       .copies = true,
       .formula = formulas::gather},
      {.name = "gather_backward",
       .inputs = {unbounded("grad"), {"input"}, index},
       .attrs = {dim},
       .outputs = {"grad_input"},
       .types = gather_backward_types,
       .compute = gather_backward,
       .draw = draw_gather_backward,
       .check_whole = whole_gather_backward,
       .formula = formulas::gather_backward},
      {.name = "scatter",
       .inputs = {unbounded("input"), {"index", Domain::distinct_index, "input"}, unbounded("src")},
       .attrs = {dim},
       .types = scatter_types,
       .compute = overwrite,
       .draw = draw_scatter,
       .copies = true,
       .formula = formulas::scatter},
      {.name = "scatter_add",
       .inputs = {unbounded("input"), index, unbounded("src")},
       .attrs = {dim},
       .types = scatter_types,
       .compute = scatter_add,
       .draw = draw_scatter_add,
       .formula = formulas::scatter_add},
      {.name = "scatter_reduce",
       .inputs = {unbounded("input"), index, unbounded("src")},
       .attrs = {dim, {"reduce", AttrKind::text}, {"include_self", AttrKind::boolean, true}},
       .types = scatter_reduce_types,
       .compute = scatter_reduce,
       .draw = draw_scatter_reduce,
       .selects = keeps_an_extreme,
       .formula = formulas::scatter_reduce},
  };
}

}  // namespace spmdcheck::detail
