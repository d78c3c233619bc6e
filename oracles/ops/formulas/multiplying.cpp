// Matrix products, sliding windows and attention.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {
namespace {

/// Of two tensors of at least two dims, whose other dims broadcast.
FormulaTensor matrix_product(FormulaCall& call, const FormulaTensor& a, const FormulaTensor& b) {
  call.require(a.shape.ndim >= 2 && b.shape.ndim >= 2 && a.shape[-1] == b.shape[-2]);
  return {broadcast_shapes(call, a.shape.with(-1, 1), b.shape.with(-2, 1)), [=](Index i) {
            return sum_to(a.shape[-1], [=](Position k) {
              return broadcast_at(a, i.with(-1, k)) * broadcast_at(b, i.with(-2, k));
            });
          }};
}

/// Along one of the last dims, which is counted from the end.
struct Window {
  Formula size = 1;
  Formula taps = 1;
  Formula stride = 1;
  Formula padding = 0;
  Formula dilation = 1;

  Formula room() const { return size + 2 * padding - dilation * (taps - 1) - 1; }
  Formula is_valid() const { return size > 0 && taps > 0 && stride > 0 && padding >= 0 && dilation > 0; }
  Formula position(Position place, Position tap) const { return place * stride - padding + tap * dilation; }
};

struct Convolution {
  Convolution(FormulaCall& call, size_t first)
      : input(call.input(first)), weight(call.input(first + 1)), is_2d(!call.optional_number("stride")) {
    const int count = is_2d ? 2 : 1;
    const Formula groups = call.number("groups");
    call.require(input.shape.ndim == 2 + count && weight.shape.ndim == 2 + count && groups > 0);
    filters = weight.shape[-2 - count];
    channels = weight.shape[-1 - count];
    call.require(modulo(filters, groups) == 0 && input.shape[-1 - count] == channels * groups);
    filters_each = quotient(filters, groups);
    shape = input.shape.with(-1 - count, filters);
    for (int dim = -count; dim < 0; ++dim) {
      const auto setting = [&](const char* name) { return is_2d ? call.list(name)[dim] : call.number(name); };
      Window& window = dim == -1 ? across : down;
      window = {input.shape[dim], weight.shape[dim], setting("stride"), setting("padding"),
                setting("dilation")};
      call.require(window.is_valid() && window.room() >= 0);
      shape = shape.with(dim, quotient(window.room(), window.stride) + 1);
    }
  }

  /// An index of four dims as one of a tensor, and the reverse. With one dim to slide along, the third is 0.
  FormulaIndex narrow(Index i) const { return is_2d ? i : FormulaIndex{i[-4], i[-3], i[-1]}; }
  FormulaIndex wide(Index i) const { return is_2d ? i : FormulaIndex{i[-3], i[-2], 0, i[-1]}; }
  Formula rows() const { return is_2d ? shape[-2] : 1; }
  Formula first_channel(Position filter) const { return quotient(filter, filters_each) * channels; }

  /// What an element of the weight is multiplied by, for an element of the output. Both indices are wide.
  Formula seen(Index out, Index tap) const {
    const Formula y = down.position(out[-2], tap[-2]);
    const Formula x = across.position(out[-1], tap[-1]);
    return choose(within(y, 0, down.size) && within(x, 0, across.size),
                  input(narrow({out[-4], first_channel(out[-3]) + tap[-3], y, x})), 0);
  }

  FormulaTensor input;
  FormulaTensor weight;
  bool is_2d;
  Formula filters;
  Formula channels;
  Formula filters_each;
  Window down;
  Window across;
  FormulaShape shape;
};

/// A pair is an index of the query whose last item is the position of a key.
struct Attention {
  Attention(FormulaCall& call, size_t first)
      : query(call.input(first)),
        key(call.input(first + 1)),
        value(call.input(first + 2)),
        mask(call.optional_input(first + 3)),
        is_grouped(call.decide(call.number("enable_gqa"))),
        is_causal(call.number("is_causal")),
        keys(key.shape[-2]),
        group(is_grouped ? quotient(query.shape[-3], maximum(key.shape[-3], 1)) : 1),
        given_scale(call.optional_number("scale")) {
    FormulaShape key_shape = query.shape.with(-2, keys);
    if (is_grouped) {
      key_shape = key_shape.with(-3, key.shape[-3]);
      call.require(choose(key.shape[-3] == 0, query.shape[-3], modulo(query.shape[-3], key.shape[-3])) == 0);
    }
    call.require(query.shape.ndim >= (is_grouped ? 3 : 2) && key.shape.equals(key_shape) &&
                 value.shape.equals(key.shape.with(-1, value.shape[-1])));
    if (!mask) return;
    call.require(!is_causal && mask->shape.ndim >= 2);
    require_broadcasts(call, mask->shape, query.shape.with(-1, keys));
  }

  FormulaShape shape() const { return query.shape.with(-1, value.shape[-1]); }
  Formula scale() const { return given_scale.value_or(1 / sqrt(maximum(query.shape[-1], 1))); }
  FormulaIndex of_key(Index pair, Position column) const {
    return pair.with(-3, quotient(pair[-3], group)).with(-2, pair[-1]).with(-1, column);
  }

  /// The dot product of a pair's row of one tensor, which is like the query, and of another, like the key.
  Formula dot(const FormulaTensor& a, const FormulaTensor& b, Index pair) const {
    return sum_to(b.shape[-1], [a, b, pair, row = of_key(pair, 0)](Position e) {
      return a(pair.with(-1, e)) * b(row.with(-1, e));
    });
  }

  /// The exponential of its score, or 0 if it is masked.
  Formula share(Index pair) const {
    const Formula score = dot(query, key, pair) * scale();
    if (!mask) return choose(is_causal && pair[-1] > pair[-2], 0, exp(score));
    const Formula entry = broadcast_at(*mask, pair);
    return choose(mask->is_bool && entry == 0, 0, exp(score + choose(mask->is_bool, 0, entry)));
  }

  Formula weight(Index pair) const {
    const Formula total =
        sum_to(keys, [self = *this, pair](Position j) { return self.share(pair.with(-1, j)); });
    return choose(total == 0, 0, share(pair) / total);
  }

  FormulaTensor query;
  FormulaTensor key;
  FormulaTensor value;
  std::optional<FormulaTensor> mask;
  bool is_grouped;
  Formula is_causal;
  Formula keys;
  Formula group;
  std::optional<Formula> given_scale;
};

}  // namespace

// A 1-D operand is a row on the left and a column on the right, and leaves no dim in the result.
void matmul(FormulaCall& call) {
  const FormulaTensor a = call.input(0);
  const FormulaTensor b = call.input(1);
  const bool is_row = call.decide(a.shape.ndim == 1);
  const bool is_column = call.decide(b.shape.ndim == 1);
  if (!is_row && !is_column) {
    const FormulaTensor product = matrix_product(call, a, b);
    return call.give(product.shape, product.element);
  }
  const FormulaTensor vector = is_column ? b : a;
  const FormulaTensor rest = is_column ? a : b;
  const Formula dim = rest.shape.ndim - (is_column ? 1 : 2);
  call.require(dim >= 0 && rest.shape[dim] == vector.shape[-1]);
  call.give(rest.shape.without(dim), [=](Index i) {
    return sum_to(vector.shape[-1], [=](Position k) { return rest(i.inserted(dim, k)) * vector({k}); });
  });
}

void bmm(FormulaCall& call) {
  const FormulaShape& a = call.input(0).shape;
  const FormulaShape& b = call.input(1).shape;
  call.require(a.ndim == 3 && b.ndim == 3 && a[-3] == b[-3]);
  matmul(call);
}

void mm(FormulaCall& call) {
  call.require(call.input(0).shape.ndim == 2 && call.input(1).shape.ndim == 2);
  matmul(call);
}

void addmm(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor product = matrix_product(call, call.input(1), call.input(2));
  call.require(product.shape.ndim == 2);
  require_broadcasts(call, input.shape, product.shape);
  call.give(product.shape, [=](Index i) { return broadcast_at(input, i) + product(i); });
}

void linear(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaTensor weight = call.input(1);
  const std::optional<FormulaTensor> bias = call.optional_input(2);
  call.require(input.shape.ndim > 0 && weight.shape.equals({weight.shape[-2], input.shape[-1]}));
  if (bias) call.require(bias->shape.equals({weight.shape[-2]}));
  call.give(input.shape.with(-1, weight.shape[-2]), [=](Index i) {
    return sum_to(input.shape[-1], [=](Position k) { return input(i.with(-1, k)) * weight({i[-1], k}); }) +
           (bias ? (*bias)({i[-1]}) : 0);
  });
}

void conv(FormulaCall& call) {
  const Convolution c(call, 0);
  const std::optional<FormulaTensor> bias = call.optional_input(2);
  if (bias) call.require(bias->shape.equals({c.filters}));
  call.give(c.shape, [=](Index i) {
    const FormulaIndex out = c.wide(i);
    const auto product = [=](Index tap) {
      return c.seen(out, tap) * c.weight(c.narrow(tap.with(-4, out[-3])));
    };
    return fold_over(Reduction::sum, {1, c.channels, c.down.taps, c.across.taps}, product) +
           (bias ? (*bias)({out[-3]}) : 0);
  });
}

void conv_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const Convolution c(call, 1);
  call.require(grad.shape.equals(c.shape));
  call.give(c.input.shape, [=](Index narrow) {
    const FormulaIndex i = c.wide(narrow);
    // Over the filters, their places, and their taps.
    return fold_over(
        Reduction::sum, {c.filters, c.rows(), c.shape[-1], c.down.taps, c.across.taps}, [=](Index j) {
          const Formula channel = i[-3] - c.first_channel(j[0]);
          const Formula sees = within(channel, 0, c.channels) && c.down.position(j[1], j[3]) == i[-2] &&
                               c.across.position(j[2], j[4]) == i[-1];
          return choose(
              sees,
              grad(c.narrow({i[-4], j[0], j[1], j[2]})) * c.weight(c.narrow({j[0], channel, j[3], j[4]})), 0);
        });
  });
  const auto sum_for_filter = [=](Position filter, const ElementFormula& factor) {
    return fold_over(Reduction::sum, {c.shape[0], 1, c.rows(), c.shape[-1]}, [=](Index j) {
      const FormulaIndex out = j.with(-3, filter);
      return grad(c.narrow(out)) * factor(out);
    });
  };
  call.give(c.weight.shape, [=](Index i) {
    return sum_for_filter(c.wide(i)[-4], [=](Index out) { return c.seen(out, c.wide(i)); });
  });
  call.give({c.filters}, [=](Index i) { return sum_for_filter(i[-1], [](Index) { return 1; }); });
}

void max_pool(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Formula taps = call.number("kernel_size");
  const Window window{input.shape[-1], taps, call.optional_number("stride").value_or(taps),
                      call.number("padding"), call.number("dilation")};
  const Formula rounds_up = call.number("ceil_mode");
  const Formula room = window.room() + choose(rounds_up, window.stride - 1, 0);
  call.require(input.shape.ndim == 3 && window.is_valid() && room >= 0 && 2 * window.padding <= taps);
  const Formula last = quotient(room, window.stride);
  const Formula places = last + !(rounds_up && window.position(last, 0) >= window.size);
  call.give(input.shape.with(-1, places), [=](Index i) {
    const auto position = [=](Index tap) { return window.position(i[-1], tap[0]); };
    return fold_where(
        Reduction::max, {taps}, [=](Index tap) { return within(position(tap), 0, window.size); },
        [=](Index tap) { return input(i.with(-1, position(tap))); });
  });
}

void attention(FormulaCall& call) {
  const Attention a(call, 0);
  call.give(a.shape(), [=](Index i) {
    return sum_to(a.keys, [=](Position j) {
      return a.weight(i.with(-1, j)) * a.value(a.of_key(i.with(-1, j), i[-1]));
    });
  });
}

void attention_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const Attention a(call, 1);
  call.require(grad.shape.equals(a.shape()));
  // The gradient of a pair's dot product.
  const auto slope = [=](Index pair) {
    const auto pull = [=](Index each) { return a.dot(grad, a.value, each); };
    const Formula mean =
        sum_to(a.keys, [=](Position j) { return a.weight(pair.with(-1, j)) * pull(pair.with(-1, j)); });
    return a.weight(pair) * (pull(pair) - mean) * a.scale();
  };
  call.give(a.query.shape, [=](Index i) {
    return sum_to(a.keys,
                  [=](Position j) { return slope(i.with(-1, j)) * a.key(a.of_key(i.with(-1, j), i[-1])); });
  });
  // Over the queries that see a key.
  const auto give_for_keys = [&](const FormulaShape& shape, const ElementFormula& factor,
                                 const FormulaTensor& rows) {
    call.give(shape, [=](Index i) {
      return fold_over(Reduction::sum, {a.group, a.query.shape[-2]}, [=](Index j) {
        const FormulaIndex row = i.with(-3, i[-3] * a.group + j[0]).with(-2, j[1]);
        return factor(row.with(-1, i[-2])) * rows(row);
      });
    });
  };
  give_for_keys(a.key.shape, slope, a.query);
  give_for_keys(a.value.shape, [=](Index pair) { return a.weight(pair); }, grad);
}

}  // namespace spmdcheck::detail::formulas
