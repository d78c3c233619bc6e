// Reductions and scans.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {
namespace {

/// The elements that a reduction turns into one.
struct Row {
  FormulaTensor input;
  FormulaDims dims;
  FormulaIndex start;

  Formula fold(Reduction reduction, const std::function<Formula(const Formula&)>& term = std::identity(),
               const Formula& order = 2) const {
    return fold_along(
        reduction, dims, input.shape, start, [term, x = input](Index i) { return term(x(i)); }, order);
  }

  /// Where the first of its extremes lies.
  Formula place_of(Reduction extreme) const {
    const FormulaShape shape = only_in(dims, input.shape);
    return fold_where(
        Reduction::min, shape,
        [row = *this, top = fold(extreme)](Index j) {
          return row.input(merged(row.dims, j, row.start)) == top;
        },
        [shape](Index j) { return offset_of(j, shape); });
  }
};

void give_reduced(FormulaCall& call, const std::function<Formula(const Row&)>& reduce,
                  const Formula& is_bool = false) {
  const FormulaTensor input = call.input(0);
  const FormulaDims dims = call.dims();
  if (call.decide(call.number("keepdim")))
    return call.give(
        merged(dims, {}, input.shape), [=](Index i) { return reduce({input, dims, i}); }, is_bool);
  const Remaining rest(input.shape, dims);
  call.give(rest.shape(), [=](Index i) { return reduce({input, dims, rest.spread(i)}); }, is_bool);
}

void require_elements(FormulaCall& call, const Formula& when = true) {
  call.require(implies(when, !is_empty(only_in(call.dims(), call.input(0).shape))));
}

void give_extremes(FormulaCall& call, Reduction extreme) {
  require_elements(call);
  give_reduced(call, [=](const Row& row) { return row.fold(extreme); }, call.input(0).is_bool);
}

/// After the values, if the op has two outputs.
void give_places(FormulaCall& call, Reduction extreme) {
  Formula count = 0;
  for (const Formula& is_reduced : call.dims()) count = count + is_reduced;
  const bool has_values = call.op().outputs.size() == 2;
  call.require(count == 1 || (!has_values && count == call.input(0).shape.ndim));
  has_values ? give_extremes(call, extreme) : require_elements(call);
  give_reduced(call, [=](const Row& row) { return row.place_of(extreme); });
}

Formula is_nonzero(const Formula& x) { return x != 0; }

/// An output whose element is `f(i, sum)`, where `sum` adds up a term over the lane of `i`.
template <class F>
void give_by_lane(FormulaCall& call, const F& f) {
  const FormulaShape shape = call.input(0).shape;
  const Formula dim = call.dim();
  call.require(shape.equals(call.input(call.op().inputs.size() - 1).shape));
  call.give(shape, [=](Index i) {
    return f(i, [=](const ElementFormula& term) { return sum_along(dim, shape, i, term); });
  });
}

}  // namespace

void sum(FormulaCall& call) {
  give_reduced(call, [](const Row& row) { return row.fold(Reduction::sum); });
}

void mean(FormulaCall& call) {
  give_reduced(call, [](const Row& row) { return row.fold(Reduction::avg); });
}

void prod(FormulaCall& call) {
  give_reduced(call, [](const Row& row) { return row.fold(Reduction::prod); });
}

void all(FormulaCall& call) {
  give_reduced(call, [](const Row& row) { return row.fold(Reduction::min, is_nonzero) > 0; }, true);
}

void any(FormulaCall& call) {
  give_reduced(call, [](const Row& row) { return row.fold(Reduction::max, is_nonzero) > 0; }, true);
}

void logsumexp(FormulaCall& call) {
  give_reduced(call, [](const Row& row) {
    return log(row.fold(Reduction::sum, [](const Formula& x) { return exp(x); }));
  });
}

void var(FormulaCall& call) {
  give_reduced(call, [correction = call.number("correction")](const Row& row) {
    const Formula mean = row.fold(Reduction::avg);
    const Formula count = row.fold(Reduction::sum, [](const Formula&) { return 1; });
    return row.fold(Reduction::avg, [=](const Formula& x) { return (x - mean) * (x - mean); }) * count /
           maximum(count - correction, 0);
  });
}

void vector_norm(FormulaCall& call) {
  const Formula ord = call.number("ord");
  require_elements(call, ord < 0 || ord == HUGE_VAL);
  if (call.decide(ord == 0))
    return give_reduced(call, [](const Row& row) { return row.fold(Reduction::sum, is_nonzero); });
  const Reduction reduction = call.decide(ord == HUGE_VAL)    ? Reduction::max
                              : call.decide(ord == -HUGE_VAL) ? Reduction::min
                                                              : Reduction::norm;
  give_reduced(call, [=](const Row& row) { return row.fold(reduction, magnitude, ord); });
}

void amax(FormulaCall& call) { give_extremes(call, Reduction::max); }
void amin(FormulaCall& call) { give_extremes(call, Reduction::min); }
void argmax(FormulaCall& call) { give_places(call, Reduction::max); }
void argmin(FormulaCall& call) { give_places(call, Reduction::min); }

void cumsum(FormulaCall& call) {
  give_by_lane(call, [input = call.input(0), dim = call.dim()](Index i, const auto& sum) {
    return sum([=](Index j) { return choose(j[dim] <= i[dim], input(j), 0); });
  });
}

void softmax(FormulaCall& call) {
  give_by_lane(call, [input = call.input(0)](Index i, const auto& sum) {
    return exp(input(i)) / sum([=](Index j) { return exp(input(j)); });
  });
}

void log_softmax(FormulaCall& call) {
  give_by_lane(call, [input = call.input(0)](Index i, const auto& sum) {
    return input(i) - log(sum([=](Index j) { return exp(input(j)); }));
  });
}

void softmax_backward(FormulaCall& call) {
  give_by_lane(call, [grad = call.input(0), output = call.input(1)](Index i, const auto& sum) {
    return output(i) * (grad(i) - sum([=](Index j) { return grad(j) * output(j); }));
  });
}

void log_softmax_backward(FormulaCall& call) {
  give_by_lane(call, [grad = call.input(0), output = call.input(1)](Index i, const auto& sum) {
    return grad(i) - exp(output(i)) * sum(grad.element);
  });
}

}  // namespace spmdcheck::detail::formulas
