// Ops that turn all the elements along some dims into one.

#include <fmt/core.h>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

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

Shape reduced_shape(const TypeCall& call) {
  const Shape& input = call.input(0).shape;
  const DimSet dims = dims_reduced(call.attrs(), input.size());
  const bool keepdim = call.attr<bool>("keepdim");
  Shape shape;
  for (int d = 0; d < input.size(); ++d) {
    if (keepdim || !dims[d]) shape.push_back(dims[d] ? 1 : input[d]);
  }
  return shape;
}

void require_elements(const TypeCall& call) {
  const Shape& input = call.input(0).shape;
  const DimSet dims = dims_reduced(call.attrs(), input.size());
  for (int d = 0; d < input.size(); ++d) {
    if (dims[d] && input[d] == 0) {
      throw OpError(
          fmt::format("input {} is empty along a reduced dim, and nothing has no extreme", to_string(input)));
    }
  }
}

template <DType kDTypeOf(DType)>
OutputTypes reduced_types(const TypeCall& call) {
  return {{reduced_shape(call), kDTypeOf(call.input(0).dtype)}};
}

DType truth(DType /*input*/) { return DType::boolean; }

OutputTypes statistic_types(const TypeCall& call) {
  require_floating(call.input(0), "input");
  return {{reduced_shape(call), call.input(0).dtype}};
}

// out[i] = f(the elements that are reduced to it, as T)
template <class T, class F>
void reduce(const OpCall& call, DType working, Tensor& out, const F& f) {
  const Rows rows(call.input(0), dims_reduced(call.attrs(), call.input(0).ndim()), working);
  const auto results = out.values<decltype(f(std::span<const T>()))>();
  for (int64_t i = 0; i < rows.count(); ++i) results[i] = f(rows.row<T>(i));
}

template <int kIdentity, const auto& kStep>
void folded(const OpCall& call, Outputs& out) {
  if (out[0].dtype() == DType::boolean) require_known_values(call);
  with_number(call, out[0].dtype(), [&]<class T>(T) {
    reduce<T>(call, out[0].dtype(), out[0], [](auto row) { return fold(row, kIdentity, kStep); });
  });
}

template <class F>
void statistic(const OpCall& call, Outputs& out, const F& f) {
  with_real(call, [&]<class T>(T) { reduce<T>(call, out[0].dtype(), out[0], f); });
}

void mean(const OpCall& call, Outputs& out) {
  statistic(call, out, [](auto row) { return mean_of(row); });
}

void var(const OpCall& call, Outputs& out) {
  const double correction = call.attr<double>("correction");
  statistic(call, out, [&]<class T>(std::span<const T> row) -> T {
    if (row.empty()) return std::nan("");
    return squared_deviations(row, mean_of(row)) /
           std::max(static_cast<double>(row.size()) - correction, 0.0);
  });
}

template <class T>
T norm_of(std::span<const T> row, double ord) {
  const auto over = [&](double start, const auto& step, const auto& term) {
    return fold(row, start, [&](T total, T x) { return step(total, term(abs_of(x))); });
  };
  if (ord == HUGE_VAL) return over(0, greater_of, std::identity());
  if (ord == -HUGE_VAL) return over(HUGE_VAL, lesser_of, std::identity());
  if (ord == 0) return over(0, plus, [](T x) { return calculate(Operation::nonzero, x); });
  if (ord == 1) return over(0, plus, std::identity());
  if (ord == 2) return sqrt_of(over(0, plus, [](T x) { return x * x; }));
  const T powers = over(0, plus, [&](T x) { return calculate(Operation::power, x, ord); });
  return calculate(Operation::power, powers, 1 / ord);
}

bool needs_elements(double ord) { return ord < 0 || ord == HUGE_VAL; }

OutputTypes vector_norm_types(const TypeCall& call) {
  OutputTypes types = statistic_types(call);
  if (needs_elements(call.attr<double>("ord"))) require_elements(call);
  return types;
}

void vector_norm(const OpCall& call, Outputs& out) {
  statistic(call, out, [ord = call.attr<double>("ord")](auto row) { return norm_of(row, ord); });
}

void logsumexp(const OpCall& call, Outputs& out) {
  statistic(call, out, [](auto row) {
    const auto top = fold(row, -HUGE_VAL, greater_of);
    return is_infinite(top) ? top : top + log_sum_exp(row, top);
  });
}

OutputTypes amax_types(const TypeCall& call) {
  require_elements(call);
  return {{reduced_shape(call), call.input(0).dtype}};
}

OutputTypes argmax_types(const TypeCall& call) {
  require_not_bool(call.input(0), "input");
  if (dims_given(call.attrs()).size() > 1) throw OpError("dim must be one dim, or None for all");
  return {{amax_types(call)[0].shape, DType::int64}};
}

OutputTypes max_types(const TypeCall& call) {
  if (dims_given(call.attrs()).size() != 1) throw OpError("dim must be one dim");
  const TensorType values = amax_types(call)[0];
  return {values, {values.shape, DType::int64}};
}

template <Operation kWhich>
void extreme_values(const OpCall& call, Outputs& out) {
  with_number(call, out[0].dtype(), [&]<class T>(T) {
    reduce<T>(call, out[0].dtype(), out[0], [](auto row) { return fold(row, row[0], extreme_of<kWhich>); });
  });
}

/// The first NaN, or else the first of the extremes.
template <Operation kWhich>
void extreme_indices(const OpCall& call, Outputs& out) {
  require_known_values(call);
  with_storage_type(call.input(0).dtype(), [&]<class T>(T) {
    reduce<T>(call, call.input(0).dtype(), out.back(), [](std::span<const T> row) {
      int64_t best = 0;
      for (int64_t i = 1; i < std::ssize(row) && !std::isnan(row[best]); ++i) {
        if (extreme_of<kWhich>(row[best], row[i]) != row[best]) best = i;
      }
      return best;
    });
  });
  if (out.size() == 2) extreme_values<kWhich>(call, out);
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

Op reduction(const char* name, OutputTypes (*types)(const TypeCall&),
             void (*compute)(const OpCall&, Outputs&), Sketch (*draw)(Choices&), formulas::Statement* formula,
             const std::optional<AttrSpec>& extra = {}) {
  Op op{.name = name,
        .inputs = {{"input"}},
        .attrs = {{"dim", AttrKind::dims, AttrValue{}}, {"keepdim", AttrKind::boolean, false}},
        .types = types,
        .compute = compute,
        .draw = draw,
        .formula = formula};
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
  using Operation::greater, Operation::lesser;
  const InputSpec truths{"input", Domain::truths};
  return {
      taking(reduction("sum", reduced_types<accumulated>, folded<0, plus>, draw_any, formulas::sum),
             unbounded("input")),
      reduction("mean", statistic_types, mean, draw_floats, formulas::mean),
      reduction("prod", reduced_types<accumulated>, folded<1, times>, draw_any, formulas::prod),
      taking(reduction("all", reduced_types<truth>, folded<1, lesser_of>, draw_any, formulas::all), truths),
      taking(reduction("any", reduced_types<truth>, folded<0, greater_of>, draw_any, formulas::any), truths),
      taking(reduction("logsumexp", reduced_types<floating_or_default>, logsumexp, draw_any,
                       formulas::logsumexp),
             logits("input")),
      reduction("var", statistic_types, var, draw_var, formulas::var,
                AttrSpec{"correction", AttrKind::real, 1.0}),
      reduction("vector_norm", vector_norm_types, vector_norm, draw_vector_norm, formulas::vector_norm,
                AttrSpec{"ord", AttrKind::real, 2.0}),
      extreme(reduction("amax", amax_types, extreme_values<greater>, draw_amax, formulas::amax)),
      extreme(reduction("amin", amax_types, extreme_values<lesser>, draw_amax, formulas::amin)),
      search(reduction("argmax", argmax_types, extreme_indices<greater>, draw_argmax, formulas::argmax),
             {"indices"}),
      search(reduction("argmin", argmax_types, extreme_indices<lesser>, draw_argmax, formulas::argmin),
             {"indices"}),
      search(reduction("max", max_types, extreme_indices<greater>, draw_max, formulas::argmax),
             {"values", "indices"}),
      search(reduction("min", max_types, extreme_indices<lesser>, draw_max, formulas::argmin),
             {"values", "indices"}),
  };
}

}  // namespace spmdcheck::detail
