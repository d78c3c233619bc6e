// Ops that turn all the elements along some dims into one.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/draws.h"
#include "spmdcheck/oracles/ops/common/entries.h"
#include "spmdcheck/oracles/ops/common/requirements.h"
#include "spmdcheck/oracles/ops/common/rows.h"
#include "spmdcheck/oracles/scalar/arithmetic.h"
#include "spmdcheck/oracles/scalar/casts.h"

namespace spmdcheck::detail {
namespace {

/// As written: none for None or [].
Shape dims_given(const Attrs& attrs) {
  if (const auto* one = std::get_if<int64_t>(attrs.find("dim"))) return {*one};
  const auto* list = std::get_if<Shape>(attrs.find("dim"));
  return list != nullptr ? *list : Shape{};
}

DimSet dims_reduced(const Attrs& attrs, int ndim) {
  DimSet dims;
  for (int64_t given : dims_given(attrs)) {
    const int dim = wrap_dim(given, ndim);
    if (dims[dim]) throw OpError(fmt::format("dim {} is listed twice", dim));
    dims.set(dim);
  }
  return dims.none() ? dims.set() : dims;
}

/// The input as one row for each element of the output.
struct Reducing {
  Reducing(const OpCall& call, DType working)
      : input(call.input(0)), dims(dims_reduced(call.attrs(), input.ndim())), rows(input, dims, working) {
    const bool keepdim = call.attr<bool>("keepdim");
    for (int d = 0; d < input.ndim(); ++d) {
      if (keepdim || !dims[d]) shape.push_back(dims[d] ? 1 : input.shape()[d]);
    }
  }

  // out[i] = f(row i)
  template <class T, class F>
  Tensor each_row(DType dtype, const F& f) const {
    Tensor out(shape, dtype);
    const auto results = out.values<decltype(f(std::span<const T>()))>();
    for (int64_t i = 0; i < rows.count(); ++i) results[i] = f(rows.row<T>(i));
    return out;
  }

  void require_elements() const {
    if (rows.length() == 0) {
      throw OpError(fmt::format("input {} is empty along a reduced dim, and nothing has no extreme",
                                to_string(input.shape())));
    }
  }

  const Tensor& input;
  DimSet dims;
  Rows rows;
  Shape shape;
};

template <class F>
Outputs folded(const OpCall& call, DType dtype, int identity, const F& step) {
  const Reducing reducing(call, dtype);
  return with_storage_type(dtype, [&]<class T>(T) {
    return outputs(
        reducing.each_row<T>(dtype, [&](auto row) { return fold(row, static_cast<T>(identity), step); }));
  });
}

Outputs sum(const OpCall& call) { return folded(call, accumulated(call.input(0).dtype()), 0, plus); }
Outputs prod(const OpCall& call) { return folded(call, accumulated(call.input(0).dtype()), 1, times); }
Outputs all(const OpCall& call) { return folded(call, DType::boolean, 1, lesser_of); }
Outputs any(const OpCall& call) { return folded(call, DType::boolean, 0, greater_of); }

using Row = std::span<const double>;

template <class F>
Outputs statistic(const OpCall& call, const F& f) {
  const Tensor& input = call.input(0);
  require_floating(input, "input");
  return outputs(Reducing(call, input.dtype()).each_row<double>(input.dtype(), f));
}

Outputs mean(const OpCall& call) { return statistic(call, mean_of); }

Outputs var(const OpCall& call) {
  const double correction = call.attr<double>("correction");
  return statistic(call, [&](Row row) {
    if (row.empty()) return std::nan("");
    return squared_deviations(row, mean_of(row)) /
           std::max(static_cast<double>(row.size()) - correction, 0.0);
  });
}

double norm_of(Row row, double ord) {
  const auto over = [&](double start, const auto& step, const auto& term) {
    return fold(row, start, [&](double total, double x) { return step(total, term(std::abs(x))); });
  };
  if (ord == HUGE_VAL) return over(0, greater_of, std::identity());
  if (ord == -HUGE_VAL) return over(HUGE_VAL, lesser_of, std::identity());
  if (ord == 0) return over(0, plus, [](double x) { return x != 0 ? 1.0 : 0.0; });
  if (ord == 1) return over(0, plus, std::identity());
  if (ord == 2) return std::sqrt(over(0, plus, [](double x) { return x * x; }));
  return std::pow(over(0, plus, [&](double x) { return std::pow(x, ord); }), 1 / ord);
}

bool needs_elements(double ord) { return ord < 0 || ord == HUGE_VAL; }

Outputs vector_norm(const OpCall& call) {
  const Tensor& input = call.input(0);
  const double ord = call.attr<double>("ord");
  require_floating(input, "input");
  const Reducing reducing(call, input.dtype());
  if (needs_elements(ord)) reducing.require_elements();
  return outputs(reducing.each_row<double>(input.dtype(), [&](Row row) { return norm_of(row, ord); }));
}

Outputs logsumexp(const OpCall& call) {
  const DType dtype = floating_or_default(call.input(0).dtype());
  return outputs(Reducing(call, dtype).each_row<double>(dtype, [](Row row) {
    const double top = fold(row, -HUGE_VAL, greater_of);
    return std::isinf(top) ? top : top + log_sum_exp(row, top);
  }));
}

enum class End : uint8_t { greatest, least };

/// The first NaN, or else the first of the extremes.
template <class T>
int64_t position_of(End end, std::span<const T> row) {
  int64_t best = 0;
  for (int64_t i = 1; i < std::ssize(row) && !std::isnan(row[best]); ++i) {
    if (std::isnan(row[i]) || (end == End::greatest ? row[i] > row[best] : row[i] < row[best])) best = i;
  }
  return best;
}

/// Values and indices.
Outputs extremes(const OpCall& call, End end) {
  const DType dtype = call.input(0).dtype();
  const Reducing reducing(call, dtype);
  reducing.require_elements();
  return with_storage_type(dtype, [&]<class T>(T) {
    Tensor indices = reducing.each_row<T>(DType::int64, [&](auto row) { return position_of(end, row); });
    Tensor values(reducing.shape, dtype);
    for (int64_t i = 0; i < values.numel(); ++i)
      values.values<T>()[i] = reducing.rows.row<T>(i)[indices.values<int64_t>()[i]];
    return outputs(std::move(values), std::move(indices));
  });
}

template <End kEnd>
Outputs extreme_values(const OpCall& call) {
  return outputs(std::move(extremes(call, kEnd)[0]));
}

template <End kEnd>
Outputs extreme_indices(const OpCall& call) {
  require_not_bool(call.input(0), "input");
  if (dims_given(call.attrs()).size() > 1) throw OpError("dim must be one dim, or None for all");
  return outputs(std::move(extremes(call, kEnd)[1]));
}

template <End kEnd>
Outputs extreme_pairs(const OpCall& call) {
  if (dims_given(call.attrs()).size() != 1) throw OpError("dim must be one dim");
  return extremes(call, kEnd);
}

enum class Dims : uint8_t { one, one_or_all, several };

Shape draw_dim_list(Choices& choices, const Shape& shape) {
  const DimSet dims = choices.some_dims(dims_from(0, shape.size()));
  Shape list;
  for (int d = 0; d < shape.size(); ++d) {
    if (dims[d]) list.push_back(d);
  }
  if (choices.incidentally()) std::reverse(list.begin(), list.end());
  if (choices.incidentally() && !list.empty()) std::rotate(list.begin(), list.begin() + 1, list.end());
  return list;
}

AttrValue draw_dims(Choices& choices, const Shape& shape, Dims allowed) {
  const bool one = allowed == Dims::one || !(allowed == Dims::several ? choices.flag() : choices.rarely());
  if (one) {
    const int64_t dim = choices.dim_of(shape);
    choices.skip(3);
    return dim;
  }
  if (allowed == Dims::several && !choices.rarely()) return draw_dim_list(choices, shape);
  choices.skip(allowed == Dims::several ? 3 : 4);
  return {};
}

Sketch draw_reduction(Choices& choices, DType dtype, Dims allowed = Dims::several) {
  const Shape shape = choices.shape();
  return {{TensorType{shape, dtype}},
          {{"dim", draw_dims(choices, shape, allowed)}, {"keepdim", choices.flag()}}};
}

/// For an op that has no answer over an empty dim.
Sketch with_elements(Sketch sketch) {
  TensorType input = sketch.inputs[0].value_or(TensorType{});
  const DimSet dims = dims_reduced(sketch.attrs, input.shape.size());
  for (int d = 0; d < input.shape.size(); ++d)
    input.shape[d] = std::max<int64_t>(input.shape[d], dims[d] ? 1 : 0);
  sketch.inputs[0] = input;
  return sketch;
}

Sketch draw_any(Choices& choices) { return draw_reduction(choices, choices.dtype()); }
Sketch draw_floats(Choices& choices) { return draw_reduction(choices, choices.floating_dtype()); }
Sketch draw_amax(Choices& choices) { return with_elements(draw_any(choices)); }
Sketch draw_max(Choices& choices) {
  return with_elements(draw_reduction(choices, choices.dtype(), Dims::one));
}

Sketch draw_argmax(Choices& choices) {
  return with_elements(draw_reduction(choices, draw_numeric_dtype(choices), Dims::one_or_all));
}

Sketch draw_var(Choices& choices) {
  Sketch sketch = draw_floats(choices);
  sketch.attrs.set("correction", choices.real({1, 0, 2, 0.5, -1}));
  return sketch;
}

Sketch draw_vector_norm(Choices& choices) {
  Sketch sketch = draw_floats(choices);
  const double ord =
      choices.rarely() ? choices.real({-HUGE_VAL, -1, 0.5}) : choices.real({2, 1, 0, HUGE_VAL, 3});
  sketch.attrs.set("ord", ord);
  return needs_elements(ord) ? with_elements(std::move(sketch)) : sketch;
}

Op reduction(const char* name, Outputs (*run)(const OpCall&), Sketch (*draw)(Choices&),
             const std::optional<AttrSpec>& extra = {}) {
  Op op{.name = name,
        .inputs = {{"input"}},
        .attrs = {{"dim", AttrKind::dims, AttrValue{}}, {"keepdim", AttrKind::boolean, false}},
        .run = run,
        .draw = draw};
  if (extra) op.attrs.push_back(*extra);
  return op;
}

Op taking(Op op, InputSpec input) {
  op.inputs[0] = std::move(input);
  return op;
}

Op extreme(Op op) {
  op.selects = always;
  return taking(std::move(op), unbounded("input"));
}

/// An op that says where it found its extreme.
Op search(Op op, std::vector<std::string> outputs) {
  op.inputs[0] = unbounded("input", Domain::keys);
  if (outputs.size() > 1) op.attrs[0].fallback.reset();
  op.outputs = std::move(outputs);
  op.copies = true;
  return op;
}

}  // namespace

std::vector<Op> reductions_ops() {
  using enum End;
  return {
      taking(reduction("sum", sum, draw_any), unbounded("input")),
      reduction("mean", mean, draw_floats),
      reduction("prod", prod, draw_any),
      taking(reduction("all", all, draw_any), {"input", Domain::truths}),
      taking(reduction("any", any, draw_any), {"input", Domain::truths}),
      taking(reduction("logsumexp", logsumexp, draw_any), logits("input")),
      reduction("var", var, draw_var, AttrSpec{"correction", AttrKind::real, 1.0}),
      reduction("vector_norm", vector_norm, draw_vector_norm, AttrSpec{"ord", AttrKind::real, 2.0}),
      extreme(reduction("amax", extreme_values<greatest>, draw_amax)),
      extreme(reduction("amin", extreme_values<least>, draw_amax)),
      search(reduction("argmax", extreme_indices<greatest>, draw_argmax), {"indices"}),
      search(reduction("argmin", extreme_indices<least>, draw_argmax), {"indices"}),
      search(reduction("max", extreme_pairs<greatest>, draw_max), {"values", "indices"}),
      search(reduction("min", extreme_pairs<least>, draw_max), {"values", "indices"}),
  };
}

}  // namespace spmdcheck::detail
