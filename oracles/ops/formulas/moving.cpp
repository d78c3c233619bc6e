// Ops that move, drop, repeat, join or regroup elements.
#include "spmdcheck/oracles/ops/formulas/parts.h"

namespace spmdcheck::detail::formulas {
namespace {

/// An output whose element `i` is the first input's at `origin(i)`.
void give_view(FormulaCall& call, const FormulaShape& shape,
               const std::function<FormulaIndex(Index)>& origin) {
  const FormulaTensor input = call.input(0);
  call.give(shape, [=](Index i) { return input(origin(i)); }, input.is_bool);
}

void give_swapped(FormulaCall& call, const Formula& a, const Formula& b) {
  const auto swapped = [=](const auto& items) { return items.with(a, items[b]).with(b, items[a]); };
  give_view(call, swapped(call.input(0).shape), swapped);
}

Formula existing_dim(FormulaCall& call, const FormulaShape& shape) {
  call.require(shape.ndim > 0);
  return call.dim("dim", shape.ndim);
}

const FormulaShape& stated_shape(FormulaCall& call, std::string_view name) {
  for (const Formula& size : call.list(name).slots) call.require(size >= 0);
  return call.list(name);
}

/// The positions start, start + step, ... along a dim.
struct Slice {
  Slice(FormulaCall& call, const FormulaShape& whole)
      : dim(existing_dim(call, whole)), step(call.number("step")) {
    const auto position = [size = whole[dim]](const Formula& bound) {
      return minimum(maximum(choose(bound < 0, bound + size, bound), 0), size);
    };
    start = position(call.number("start"));
    const Formula end = position(call.number("end"));
    count = choose(end > start, quotient(end - start - 1, step) + 1, 0);
    call.require(step > 0);
  }

  Formula dim;
  Formula step;
  Formula start;
  Formula count;
};

Formula are_all_bool(const FormulaCall& call) {
  Formula all = true;
  for (size_t i = 0; i < call.op().inputs.size(); ++i) all = all && call.input(i).is_bool;
  return all;
}

}  // namespace

void t(FormulaCall& call) {
  call.require(call.input(0).shape.ndim <= 2);
  give_swapped(call, 0, -1);
}

void transpose(FormulaCall& call) { give_swapped(call, call.dim("dim0"), call.dim("dim1")); }

void flip(FormulaCall& call) {
  const FormulaShape shape = call.input(0).shape;
  const Formula dim = call.dim();
  give_view(call, shape, [=](Index i) { return i.with(dim, shape[dim] - 1 - i[dim]); });
}

void permute(FormulaCall& call) {
  const FormulaShape& input = call.input(0).shape;
  const FormulaShape& dims = call.list("dims");
  call.require(dims.ndim == input.ndim);
  FormulaShape shape = input;
  // The input's slot for each of the output's.
  std::array<Formula, kMaxDims> from;
  for (int slot = 0; slot < kMaxDims; ++slot) {
    const Formula& dim = dims.slots[slot];
    call.require(implies(slot < input.ndim, within(dim, -input.ndim, input.ndim)));
    from[slot] = choose(slot < input.ndim, choose(dim < 0, -1 - dim, input.ndim - 1 - dim), slot);
    for (int other = 0; other < slot; ++other) call.require(from[other] != from[slot]);
    shape.slots[slot] = pick_from(input.slots, from[slot], 1);
  }
  give_view(call, shape, [=](Index i) {
    FormulaIndex origin;
    origin.ndim = i.ndim;
    for (int to = 0; to < kMaxDims; ++to) {
      for (int slot = 0; slot < kMaxDims; ++slot)
        origin.slots[to] = choose(from[slot] == to, i.slots[slot], origin.slots[to]);
    }
    return origin;
  });
}

void expand(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const FormulaShape& shape = stated_shape(call, "size");
  require_broadcasts(call, input.shape, shape);
  call.give(shape, [=](Index i) { return broadcast_at(input, i); }, input.is_bool);
}

void select(FormulaCall& call) {
  const FormulaShape& input = call.input(0).shape;
  const Formula dim = existing_dim(call, input);
  const Formula index = call.number("index");
  call.require(within(index, -input[dim], input[dim]));
  const Formula position = choose(index < 0, index + input[dim], index);
  give_view(call, input.without(dim), [=](Index i) { return i.inserted(dim, position); });
}

void slice(FormulaCall& call) {
  const Slice part(call, call.input(0).shape);
  give_view(call, call.input(0).shape.with(part.dim, part.count),
            [=](Index i) { return i.with(part.dim, part.start + i[part.dim] * part.step); });
}

void slice_backward(FormulaCall& call) {
  const FormulaTensor grad = call.input(0);
  const FormulaShape& shape = stated_shape(call, "input_sizes");
  const Slice part(call, shape);
  call.require(grad.shape.equals(shape.with(part.dim, part.count)));
  const auto element = [=](Index i) {
    const Formula steps = quotient(i[part.dim] - part.start, part.step);
    const Formula is_taken = within(steps, 0, part.count) && modulo(i[part.dim] - part.start, part.step) == 0;
    return choose(is_taken, grad(i.with(part.dim, steps)), 0);
  };
  call.give(shape, element, grad.is_bool);
}

void roll(FormulaCall& call) {
  const FormulaShape shape = call.input(0).shape;
  const Formula dim = existing_dim(call, shape);
  const Formula shift = call.number("shift");
  give_view(call, shape, [=](Index i) { return i.with(dim, modulo(i[dim] - shift, shape[dim])); });
}

void tril(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Formula diagonal = call.number("diagonal");
  call.require(input.shape.ndim >= 2);
  call.give(
      input.shape, [=](Index i) { return choose(i[-1] - i[-2] <= diagonal, input(i), 0); }, input.is_bool);
}

void pad(FormulaCall& call) {
  const FormulaTensor input = call.input(0);
  const Formula dim = existing_dim(call, input.shape);
  const Formula size = input.shape[dim];
  const Formula before = call.number("before");
  const Formula after = call.number("after");
  const Formula value = held_by(call, 0, call.number("value"));
  call.require(size + minimum(before, 0) + minimum(after, 0) >= 0);
  const auto element = [=](Index i) {
    return choose(within(i[dim] - before, 0, size), input(i.with(dim, i[dim] - before)), value);
  };
  call.give(input.shape.with(dim, size + before + after), element, input.is_bool);
}

void reshape(FormulaCall& call) {
  const FormulaShape input = call.input(0).shape;
  const FormulaShape shape = stated_shape(call, "shape");
  call.require(count_of(shape) == count_of(input));
  give_view(call, shape, [=](Index i) {
    FormulaIndex origin;
    origin.ndim = input.ndim;
    Formula rest = offset_of(i, shape);
    for (int slot = 0; slot < kMaxDims; ++slot) {
      origin.slots[slot] = modulo(rest, input.slots[slot]);
      rest = quotient(rest, input.slots[slot]);
    }
    return origin;
  });
}

void squeeze(FormulaCall& call) {
  const FormulaShape& input = call.input(0).shape;
  FormulaDims ones;
  for (int slot = 0; slot < kMaxDims; ++slot) ones[slot] = input.slots[slot] == 1;
  const Remaining rest(input, ones);
  give_view(call, rest.shape(), [=](Index i) { return rest.spread(i); });
}

void unsqueeze(FormulaCall& call) {
  const FormulaShape& input = call.input(0).shape;
  const Formula dim = call.dim("dim", input.ndim + 1);
  give_view(call, input.inserted(dim, 1), [=](Index i) { return i.without(dim); });
}

void split(FormulaCall& call) {
  const FormulaShape& input = call.input(0).shape;
  const Formula dim = existing_dim(call, input);
  const int count = static_cast<int>(call.op().outputs.size());
  const std::optional<Formula> each = call.optional_number("split_size");
  if (!each) call.require(call.list("split_size").ndim == count);
  Formula start = 0;
  for (int part = 0; part < count; ++part) {
    const Formula size = each ? minimum(*each, input[dim] - start) : call.list("split_size")[part];
    call.require(size >= (each && count > 1 ? 1 : 0));
    give_view(call, input.with(dim, size), [=](Index i) { return i.with(dim, i[dim] + start); });
    start = start + size;
  }
  call.require(start == input[dim]);
}

// An input of shape [0] is passed over, whatever the others' shapes.
void cat(FormulaCall& call) {
  const size_t count = call.op().inputs.size();
  const auto is_passed_over = [&](size_t i) { return call.input(i).shape.equals({0}); };
  FormulaShape first = call.input(count - 1).shape;
  for (size_t i = count - 1; i-- > 0;) {
    FormulaDims taken;
    taken.fill(!is_passed_over(i));
    first.ndim = choose(taken[0], call.input(i).shape.ndim, first.ndim);
    first = merged(taken, call.input(i).shape, first);
  }
  const Formula dim = existing_dim(call, first);
  std::vector<FormulaTensor> parts;
  std::vector<Formula> starts = {0};
  for (size_t i = 0; i < count; ++i) {
    const FormulaShape& shape = parts.emplace_back(call.input(i)).shape;
    call.require(is_passed_over(i) || shape.equals(first.with(dim, shape[dim])));
    starts.push_back(starts.back() + choose(is_passed_over(i), 0, shape[dim]));
  }
  const auto element = [=](Index i) {
    Formula value;
    for (size_t part = 0; part < count; ++part) {
      const Formula own = parts[part](i.with(dim, i[dim] - starts[part]));
      value = part == 0 ? own : choose(i[dim] >= starts[part], own, value);
    }
    return value;
  };
  call.give(first.with(dim, starts.back()), element, are_all_bool(call));
}

void stack(FormulaCall& call) {
  const FormulaShape& shape = call.input(0).shape;
  const Formula dim = call.dim("dim", shape.ndim + 1);
  std::vector<FormulaTensor> parts;
  while (parts.size() < call.op().inputs.size())
    call.require(parts.emplace_back(call.input(parts.size())).shape.equals(shape));
  const auto element = [=](Index i) {
    Formula value = parts[0](i.without(dim));
    for (int part = 1; part < std::ssize(parts); ++part)
      value = choose(i[dim] == part, parts[part](i.without(dim)), value);
    return value;
  };
  call.give(shape.inserted(dim, std::ssize(parts)), element, are_all_bool(call));
}

}  // namespace spmdcheck::detail::formulas
