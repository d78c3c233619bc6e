// Ops that read or write through an index.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {
namespace {

/// The elements of `src` that `index` sends along `dim` into a tensor of that shape.
class Scattering {
 public:
  Scattering(FormulaCall& call, const FormulaShape& into, FormulaTensor index, FormulaTensor src)
      : dim_(call.dim()), index_(std::move(index)), src_(std::move(src)) {
    require_within(call, index_.shape, into, dim_);
    require_within(call, index_.shape, src_.shape);
    require_in_range(call, index_, into[dim_]);
    const auto has_its_dims = [&](const FormulaShape& other) {
      return maximum(index_.shape.ndim, 1) == maximum(other.ndim, 1);
    };
    is_empty_ = !call.decide(has_its_dims(into) && has_its_dims(src_.shape));
  }

  /// Of those that land at `i`.
  Formula fold(Reduction reduction, Index i) const {
    return fold(reduction, i, [src = src_, dim = dim_, i](Index j) { return src(i.with(dim, j[0])); });
  }
  Formula count(Index i) const {
    return fold(Reduction::sum, i, [](Index) { return 1; });
  }
  /// The one that lands last.
  Formula last(Index i, const Formula& otherwise) const {
    if (is_empty_) return otherwise;
    const Formula from = floored(maximum(fold(Reduction::max, i, [](Index j) { return j[0]; }), -1));
    return choose(from >= 0, src_(i.with(dim_, from)), otherwise);
  }

 private:
  Formula fold(Reduction reduction, Index i, const ElementFormula& term) const {
    if (is_empty_) return neutral_of(reduction);
    const auto lands = [index = index_, dim = dim_, i](Index j) {
      const FormulaIndex from = i.with(dim, j[0]);
      // Off `dim`, the index may be smaller than the tensor.
      Formula is_there = true;
      const FormulaIndex corner = i.with(dim, -1);
      for (int slot = 0; slot < kMaxDims; ++slot)
        is_there = is_there && corner.slots[slot] < index.shape.slots[slot];
      return is_there && index(from) == i[dim];
    };
    return fold_where(reduction, {index_.shape[dim_]}, lands, term);
  }

  Formula dim_;
  FormulaTensor index_;
  FormulaTensor src_;
  /// Only an empty index may have other dims than the tensors.
  bool is_empty_ = false;
};

/// For adding the last input to the first, which has the same dtype.
Reduction sum_of_last(const FormulaCall& call) {
  return call.decide(call.input(0).is_bool && call.input(2).is_bool) ? Reduction::max : Reduction::sum;
}

/// What `index_select` gives.
FormulaShape selected_shape(FormulaCall& call, const Formula& dim) {
  const FormulaShape& input = call.input(0).shape;
  const FormulaTensor& index = call.input(1);
  call.require(index.shape.ndim <= 1 && implies(input.ndim == 0, index.shape[-1] == 1));
  require_in_range(call, index, input[dim]);
  return input.with(dim, index.shape[-1]);
}

/// What `embedding` gives.
FormulaShape embedded_shape(FormulaCall& call, const FormulaShape& weight, const FormulaTensor& indices) {
  call.require(weight.ndim == 2 && indices.shape.ndim < kMaxDims);
  require_in_range(call, indices, weight[-2]);
  return indices.shape.followed_by({weight[-1]});
}

}  // namespace

void gather(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor index = call.input(1);
  const Formula dim = call.dim();
  require_within(call, index.shape, input.shape, dim);
  require_in_range(call, index, input.shape[dim]);
  call.give(index.shape, [=](Index i) { return input(i.with(dim, index(i))); }, input.is_bool);
}

void gather_backward(FormulaCall& call) {
  const FormulaTensor& grad = call.input(0);
  const Scattering sent(call, call.input(1).shape, call.input(2), grad);
  const Reduction sum = sum_for(call, grad);
  call.require(grad.shape.equals(call.input(2).shape));
  call.give(
      call.input(1).shape, [=](Index i) { return combined(sum, 1, 0, sent.fold(sum, i)); }, grad.is_bool);
}

void scatter(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Scattering sent(call, input.shape, call.input(1), call.input(2));
  call.give(input.shape, [=](Index i) { return sent.last(i, input(i)); }, input.is_bool);
}

void scatter_add(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Scattering sent(call, input.shape, call.input(1), call.input(2));
  const Reduction sum = sum_of_last(call);
  call.give(
      input.shape, [=](Index i) { return combined(sum, 1, input(i), sent.fold(sum, i)); }, input.is_bool);
}

void scatter_reduce(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Scattering sent(call, input.shape, call.input(1), call.input(2));
  const std::string reduce = call.text("reduce");
  const Reduction reduction = reduce == "prod"   ? Reduction::prod
                              : reduce == "amax" ? Reduction::max
                              : reduce == "amin" ? Reduction::min
                              : reduce == "mean" ? Reduction::sum
                                                 : sum_of_last(call);
  const Formula include_self = call.number("include_self");
  const Formula is_exact = call.is_floating(0) || call.is_floating(2);
  const auto element = [=](Index i) {
    const Formula own = input(i);
    const Formula updates = sent.fold(reduction, i);
    const Formula count = sent.count(i);
    Formula total =
        choose(include_self, combined(reduction, 1, own, updates), choose(count == 0, own, updates));
    if (reduce != "mean") return total;
    const Formula mean = total / maximum(count + include_self, 1);
    return choose(is_exact, mean, floored(mean));
  };
  call.give(input.shape, element, input.is_bool);
}

void index_select(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor index = call.input(1);
  const Formula dim = call.dim();
  call.give(
      selected_shape(call, dim), [=](Index i) { return input(i.with(dim, index({i[dim]}))); }, input.is_bool);
}

void index_add(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor index = call.input(1);
  const FormulaTensor source = call.input(2);
  const Formula dim = call.dim();
  const Reduction sum = sum_of_last(call);
  call.require(source.shape.equals(selected_shape(call, dim)));
  const auto element = [=](Index i) {
    return combined(sum, 1, input(i),
                    fold_where(
                        sum, {index.shape[-1]}, [=](Index j) { return index(j) == i[dim]; },
                        [=](Index j) { return source(i.with(dim, j[0])); }));
  };
  call.give(input.shape, element, input.is_bool);
}

void index_put(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor index = call.input(1);
  const FormulaTensor values = call.input(2);
  const Formula rows = input.shape[0];
  const Formula inner = input.shape.ndim - 1;
  call.require(inner >= 0 && index.shape.ndim + inner <= kMaxDims);
  require_broadcasts(call, values.shape, index.shape.followed_by(input.shape.last(inner)));
  call.require_each(index.shape, [=](Index j) { return within(index(j), -rows, rows); });
  const bool accumulates = call.decide(call.number("accumulate"));
  const Reduction sum = sum_of_last(call);
  const auto element = [=](Index i) {
    const auto lands = [=](Index j) {
      const Formula row = index(j);
      return choose(row < 0, row + rows, row) == i[0];
    };
    const auto value = [=](Index j) { return broadcast_at(values, j.followed_by(i.last(inner))); };
    if (accumulates) return combined(sum, 1, input(i), fold_where(sum, index.shape, lands, value));
    const auto offset = [=](Index j) { return offset_of(j, index.shape); };
    const Formula last = fold_where(Reduction::max, index.shape, lands, offset);
    return choose(last >= 0,
                  fold_where(sum, index.shape, [=](Index j) { return offset(j) == last; }, value), input(i));
  };
  call.give(input.shape, element, input.is_bool);
}

void embedding(FormulaCall& call) {
  const FormulaTensor weight = call.input(0);
  const FormulaTensor indices = call.input(1);
  call.give(
      embedded_shape(call, weight.shape, indices),
      [=](Index i) { return weight({indices(i.before_last(1)), i[-1]}); }, weight.is_bool);
}

void embedding_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const FormulaTensor indices = call.input(1);
  call.require(grad.shape.equals(embedded_shape(call, call.input(2).shape, indices)));
  call.give(call.input(2).shape, [=](Index i) {
    return fold_where(
        Reduction::sum, indices.shape, [=](Index j) { return indices(j) == i[-2]; },
        [=](Index j) { return grad(j.followed_by({i[-1]})); });
  });
}

}  // namespace spmdcheck::detail::formulas
