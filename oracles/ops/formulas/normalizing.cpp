// Norm layers, and classification losses.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {
namespace {

/// Where an element of the input finds its weight, or its statistics.
using Lookup = std::function<FormulaIndex(Index)>;
/// The mean of a term over the elements that share their statistics with an index.
using MeanAround = std::function<Formula(Index, const ElementFormula&)>;

MeanAround mean_along(const FormulaDims& dims, const FormulaShape& shape) {
  return
      [=](Index i, const ElementFormula& term) { return fold_along(Reduction::avg, dims, shape, i, term); };
}

FormulaDims others_than(FormulaDims dims) {
  for (Formula& is_meant : dims) is_meant = !is_meant;
  return dims;
}

/// A weight or a bias, which is `otherwise` if it is absent.
ElementFormula parameter(FormulaCall& call, size_t input, const FormulaShape& shape, const Lookup& lookup,
                         int otherwise) {
  const std::optional<FormulaTensor> given = call.optional_input(input);
  if (given) call.require(given->shape.equals(shape));
  return [=](Index i) { return given ? (*given)(lookup(i)) : otherwise; };
}

/// The last dims of an input, which a weight spans.
struct LastDims {
  LastDims(FormulaCall& call, const FormulaShape& input, const std::optional<FormulaTensor>& weight)
      : count(weight ? weight->shape.ndim : 1), dims(slots_between(0, count)), shape(input.last(count)) {
    call.require(0 < count && count <= input.ndim);
  }

  Lookup lookup() const {
    return [count = count](Index i) { return i.last(count); };
  }

  Formula count;
  FormulaDims dims;
  FormulaShape shape;
};

FormulaIndex channel_of(Index i) { return {i[1]}; }
FormulaIndex instance_of(Index i) { return {i[0], i[1]}; }

/// An index of the input with that sample and channel.
FormulaIndex index_with(const FormulaShape& input, const Formula& sample, const Formula& channel) {
  FormulaIndex i;
  i.ndim = input.ndim;
  return i.with(0, sample).with(1, channel);
}

/// Gives the normalized input, and returns the mean and rstd around an index of it.
std::array<ElementFormula, 2> give_normalized(FormulaCall& call, const MeanAround& mean_around,
                                              const FormulaShape& parameters, const Lookup& lookup) {
  const FormulaTensor input = call.input(0);
  const Formula eps = call.number("eps");
  const ElementFormula weight = parameter(call, 1, parameters, lookup, 1);
  const ElementFormula bias = parameter(call, 2, parameters, lookup, 0);
  const auto mean = [=](Index i) { return mean_around(i, input.element); };
  const auto rstd = [=](Index i) {
    const auto square = [=, centre = mean(i)](Index j) {
      const Formula deviation = input(j) - centre;
      return deviation * deviation;
    };
    return 1 / sqrt(mean_around(i, square) + eps);
  };
  call.give(input.shape, [=](Index i) { return (input(i) - mean(i)) * rstd(i) * weight(i) + bias(i); });
  return {mean, rstd};
}

/// The inputs are grad, input and weight. Without `mean`, it is the gradient of an RMS norm.
void give_gradients(FormulaCall& call, const FormulaDims& shared, const ElementFormula& weight,
                    const ElementFormula& mean, const ElementFormula& rstd, const FormulaShape& parameters,
                    const FormulaDims& summed, const Lookup& first_user) {
  const FormulaTensor grad = call.input(0);
  const FormulaTensor input = call.input(1);
  call.require(grad.shape.equals(input.shape));
  const MeanAround mean_around = mean_along(shared, input.shape);
  const auto normed = [=](Index i) { return (input(i) - (mean ? mean(i) : 0)) * rstd(i); };
  const auto scaled = [=](Index i) { return grad(i) * weight(i); };
  call.give(input.shape, [=](Index i) {
    const Formula along = normed(i) * mean_around(i, [=](Index j) { return scaled(j) * normed(j); });
    return (scaled(i) - (mean ? mean_around(i, scaled) : 0) - along) * rstd(i);
  });
  const auto give_sums = [&](const ElementFormula& term) {
    call.give(parameters,
              [=](Index p) { return fold_along(Reduction::sum, summed, input.shape, first_user(p), term); });
  };
  give_sums([=](Index i) { return grad(i) * normed(i); });
  if (mean) give_sums(grad.element);
}

/// Of layer norm, or with no `mean` of RMS norm. Each number is that of an input.
void give_layer_gradients(FormulaCall& call, size_t weight, std::optional<size_t> mean, size_t rstd) {
  const FormulaShape& input = call.input(1).shape;
  const LastDims last(call, input, call.optional_input(weight));
  const auto statistic = [&](size_t number) {
    return parameter(
        call, number, merged(last.dims, {}, input),
        [dims = last.dims](Index i) { return merged(dims, {}, i); }, 0);
  };
  give_gradients(call, last.dims, parameter(call, weight, last.shape, last.lookup(), 1),
                 mean ? statistic(*mean) : nullptr, statistic(rstd), last.shape, others_than(last.dims),
                 [ndim = input.ndim](FormulaIndex p) {
                   p.ndim = ndim;
                   return p;
                 });
}

/// The targets of a loss whose input, of shape [C] or [N, C, ...], is at `first`.
struct Labels {
  static constexpr int kIgnored = -100;

  Labels(FormulaCall& call, size_t first)
      : input(call.input(first)),
        target(call.input(first + 1)),
        dim(choose(input.shape.ndim > 1, 1, 0)),
        classes(input.shape[dim]),
        weights(parameter(call, first + 2, {classes}, std::identity(), 1)),
        reduction(call.text("reduction")) {
    call.require(input.shape.ndim > 0 && target.shape.equals(input.shape.without(dim)));
    call.require_each(target.shape, [target = target, classes = classes](Index i) {
      const Formula label = target(i);
      return label == kIgnored || within(label, 0, classes);
    });
  }

  Formula sum(const ElementFormula& term) const {
    return fold_where(
        Reduction::sum, target.shape, [target = target](Index i) { return target(i) != kIgnored; }, term);
  }
  Formula total_weight() const {
    return sum([target = target, weights = weights](Index i) { return weights({target(i)}); });
  }

  void give_losses(FormulaCall& call, const ElementFormula& loss) const {
    if (reduction == "none")
      return call.give(target.shape, [loss, target = target](Index i) {
        return choose(target(i) != kIgnored, loss(i), 0);
      });
    call.give({}, [loss, labels = *this](Index) {
      return labels.reduction == "sum" ? labels.sum(loss) : labels.sum(loss) / labels.total_weight();
    });
  }

  FormulaTensor input;
  FormulaTensor target;
  Formula dim;
  Formula classes;
  ElementFormula weights;
  std::string reduction;
};

}  // namespace

void layer_norm(FormulaCall& call) {
  const LastDims last(call, call.input(0).shape, call.input(1));
  give_normalized(call, mean_along(last.dims, call.input(0).shape), last.shape, last.lookup());
}

void layer_norm_backward(FormulaCall& call) { give_layer_gradients(call, 2, 3, 4); }
void rms_norm_backward(FormulaCall& call) { give_layer_gradients(call, 3, std::nullopt, 2); }

void rms_norm(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const LastDims last(call, input.shape, call.optional_input(1));
  const ElementFormula weight = parameter(call, 1, last.shape, last.lookup(), 1);
  const MeanAround mean_around = mean_along(last.dims, input.shape);
  const Formula eps =
      call.optional_number("eps").value_or(choose(call.has_dtype(0, DType::float64), 0x1p-52, 0x1p-23));
  call.give(input.shape, [=](Index i) {
    return input(i) / sqrt(mean_around(i, [=](Index j) { return input(j) * input(j); }) + eps) * weight(i);
  });
}

void group_norm(FormulaCall& call) {
  const FormulaShape shape = call.input(0).shape;
  const Formula groups = call.number("num_groups");
  call.require(shape.ndim >= 2 && groups > 0 && modulo(shape[1], groups) == 0);
  const Formula each = quotient(shape[1], groups);
  const MeanAround within_group = mean_along(slots_between(0, shape.ndim - 1), shape.with(1, each));
  const auto mean_around = [=](Index i, const ElementFormula& term) {
    const Formula first = i[1] - modulo(i[1], each);
    return within_group(i, [=](Index j) { return term(j.with(1, first + j[1])); });
  };
  give_normalized(call, mean_around, {shape[1]}, channel_of);
}

void batch_norm(FormulaCall& call) {
  const FormulaShape shape = call.input(0).shape;
  call.require(shape.ndim >= 2 && implies(is_empty(shape), shape[1] == 0));
  const MeanAround around = mean_along(others_than(slots_between(shape.ndim - 2, shape.ndim - 1)), shape);
  for (const ElementFormula& statistic : give_normalized(call, around, {shape[1]}, channel_of))
    call.give({shape[1]}, [=](Index i) { return statistic(index_with(shape, 0, i[-1])); });
}

void instance_norm(FormulaCall& call) {
  const FormulaShape shape = call.input(0).shape;
  call.require(shape.ndim >= 2 && implies(is_empty(shape), shape[0] == 0 || shape[1] == 0));
  const MeanAround around = mean_along(slots_between(0, shape.ndim - 2), shape);
  for (const ElementFormula& statistic : give_normalized(call, around, {shape[1]}, channel_of))
    call.give({shape[0], shape[1]}, [=](Index i) { return statistic(index_with(shape, i[-2], i[-1])); });
}

void instance_norm_backward(FormulaCall& call) {
  const FormulaShape shape = call.input(1).shape;
  call.require(shape.ndim >= 2);
  const auto statistic = [&](size_t input) {
    return parameter(call, input, {shape[0], shape[1]}, instance_of, 0);
  };
  give_gradients(call, slots_between(0, shape.ndim - 2), parameter(call, 2, {shape[1]}, channel_of, 1),
                 statistic(3), statistic(4), {shape[1]},
                 others_than(slots_between(shape.ndim - 2, shape.ndim - 1)),
                 [=](Index p) { return index_with(shape, 0, p[-1]); });
}

void nll_loss(FormulaCall& call) {
  const Labels labels(call, 0);
  labels.give_losses(call, [=](Index i) {
    const Formula label = labels.target(i);
    return -labels.weights({label}) * labels.input(i.inserted(labels.dim, label));
  });
}

void cross_entropy(FormulaCall& call) {
  const Labels labels(call, 0);
  const Formula smoothing = call.number("label_smoothing");
  labels.give_losses(call, [=](Index i) {
    const auto score = [=](Position label) { return labels.input(i.inserted(labels.dim, label)); };
    const Formula log_total = log(sum_to(labels.classes, [=](Position label) { return exp(score(label)); }));
    const auto loss = [=](Position label) { return labels.weights({label}) * (log_total - score(label)); };
    const Formula own = loss(labels.target(i));
    const Formula mean =
        fold_over(Reduction::avg, {labels.classes}, [=](Index label) { return loss(label[0]); });
    return choose(smoothing > 0, (1 - smoothing) * own + smoothing * mean, own);
  });
}

void nll_loss_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const Labels labels(call, 1);
  const std::optional<FormulaTensor> total = call.optional_input(4);
  call.require(grad.shape.equals(labels.reduction == "none" ? labels.target.shape : FormulaShape()));
  if (total) call.require(total->shape.ndim == 0);
  call.give(labels.input.shape, [=](Index i) {
    const FormulaIndex sample = i.without(labels.dim);
    Formula slope =
        -labels.weights({i[labels.dim]}) * grad(labels.reduction == "none" ? sample : FormulaIndex());
    if (labels.reduction == "mean") slope = slope / (total ? (*total)({}) : labels.total_weight());
    return choose(labels.target(sample) == i[labels.dim], slope, 0);
  });
}

}  // namespace spmdcheck::detail::formulas
