#include "spmdcheck/props/prove/obligations.h"

#include <fmt/core.h>

#include "spmdcheck/oracles/scalar/scalar.h"
#include "spmdcheck/props/prove/alignment.h"

namespace spmdcheck::detail {

int Branches::pick(int count) {
  if (at_ == taken_.size()) taken_.emplace_back(0, count);
  return taken_[at_++].first;
}

bool Branches::next() {
  at_ = 0;
  while (!taken_.empty() && ++taken_.back().first >= taken_.back().second) taken_.pop_back();
  return !taken_.empty();
}

FormulaCall::Decide branching(Solver& solver, Branches& branches) {
  return [&, decided = std::make_shared<std::map<int64_t, bool>>()](const Formula& condition) {
    if (condition.node() == nullptr) return !condition.is(0);
    const auto [entry, is_new] = decided->try_emplace(solver.identity(condition));
    if (!is_new) return entry->second;
    entry->second = branches.pick(2) == 1;
    solver.assume(entry->second ? condition : !condition);
    if (solver.ask(true) == Solver::Answer::impossible) throw NoSuchCall();
    return entry->second;
  };
}

std::string gap_text(const Gap& gap, const Op& op) {
  return "the solver could not show that " +
         (gap.status == Status::rank_error ? "every rank accepts its pieces"
                                           : op.outputs[gap.output] + " has the right " +
                                                 (gap.status == Status::wrong_shape ? "shape" : "values"));
}

Obligations::Obligations(Solver& solver, Cuts& cuts, AxisCall call, FormulaCall::Decide decide)
    : solver_(solver), cuts_(cuts), call_(std::move(call)), decide_(std::move(decide)) {
  try {
    whole_ = results_of(Run::whole);
  } catch (const OpError&) {
    throw NoSuchCall();
  }
  solver_.assume(whole_.requirement && 0 < share_ && share_ < 1);
  for (size_t o = 0; o < call_.outputs.size(); ++o) {
    Formula& dim = call_.outputs[o].dim;
    dim = choose(dim < 0, dim + whole_.outputs[o].shape.ndim, dim);
  }
}

// Of a Partial, the whole and a rank's term are unrelated. The terms of the ranks before it count as one.
FormulaTensor Obligations::input_of(size_t input, Run run) {
  FormulaTensor tensor = call_.whole.inputs[input].value_or(FormulaTensor{});
  const FormulaPlacement& placed = call_.inputs[input];
  const auto elements = [&](std::string_view whose) -> ElementFormula {
    return [name = fmt::format("input {}{}", input, whose), is_bool = tensor.is_bool,
            is_norm = placed.kind.is_norm(),
            sort = is_index(call_.whole.op->inputs[input].domain) ? Formula::Sort::integer
                                                                  : Formula::Sort::real](
               const FormulaIndex& at) { return element_of(name, sort, at, is_bool, is_norm); };
  };
  tensor.element = elements("");
  if (run == Run::whole || placed.kind.is_replicate()) return tensor;
  if (placed.kind.is_partial()) {
    const ElementFormula before = elements(" before");
    const ElementFormula own = elements(" own");
    const auto both = [=, how = Combination{placed.kind.reduction(), placed.amount, share_}](
                          const FormulaIndex& at) { return how(before(at), own(at)); };
    tensor.element = run == Run::rank ? own : run == Run::before_rank ? before : both;
    return tensor;
  }
  const Formula size = tensor.shape[placed.dim];
  if (run != Run::rank) {
    tensor.shape =
        tensor.shape.with(placed.dim, run == Run::before_rank ? cuts_.start(size) : cuts_.end(size));
    return tensor;
  }
  tensor.element = [whole = tensor.element, size, placed, ndim = tensor.shape.ndim,
                    &cuts = cuts_](FormulaIndex at) {
    at.ndim = ndim;
    return whole(
        at.edited(placed.dim, [&](const Formula& own) { return cuts.position(size, placed.amount, own); }));
  };
  tensor.shape = piece_shape(tensor.shape, placed);
  return tensor;
}

FormulaResults Obligations::results_of(Run run) {
  FormulaArguments arguments = call_.whole;
  for (size_t i = 0; i < arguments.inputs.size(); ++i) {
    if (arguments.inputs[i]) arguments.inputs[i] = input_of(i, run);
  }
  for (const AttrSpec& attr : arguments.op->attrs) {
    if (attr.kind == AttrKind::output_shape && run == Run::rank)
      arguments.attrs[attr.name] = piece_shape(whole_.outputs[0].shape, call_.outputs[0]);
  }
  return run_formula(arguments, decide_);
}

FormulaShape Obligations::piece_shape(const FormulaShape& shape, const FormulaPlacement& placement) {
  if (!placement.kind.is_shard()) return shape;
  return shape.with(placement.dim, cuts_.length(shape[placement.dim], placement.amount));
}

// The whole call meets the requirement everywhere, and so at the index that a rank's stands for.
Gap Obligations::accepts_elements(const FormulaResults::ForEach& whole, const FormulaResults::ForEach& own) {
  const auto shard =
      std::ranges::find_if(call_.inputs, [](const auto& each) { return each.kind.is_shard(); });
  const auto in_whole = [&](FormulaIndex at, const FormulaShape& piece, const FormulaShape& all) {
    for (int slot = 0; slot < kMaxDims && shard != call_.inputs.end(); ++slot) {
      at.slots[slot] = choose(piece.slots[slot] == all.slots[slot], at.slots[slot],
                              cuts_.position(all.slots[slot], shard->amount, at.slots[slot]));
    }
    return at;
  };
  const FormulaIndex first = solver_.fresh_index(own.first);
  const FormulaIndex second = solver_.fresh_index(own.second);
  const FormulaIndex whole_first = in_whole(first, own.first, whole.first);
  const FormulaIndex whole_second = in_whole(second, own.second, whole.second);
  const Formula inside = is_inside(first, own.first) && is_inside(second, own.second);
  const auto [conditions, is_defined] = Alignment(solver_).aligned(
      std::array{whole.condition(whole_first, whole_second), own.condition(first, second)}, inside);
  const Formula known =
      implies(is_inside(whole_first, whole.first) && is_inside(whole_second, whole.second), conditions[0]);
  return {Status::rank_error, 0, inside && known && !(conditions[1] && is_defined)};
}

Gap Obligations::same_values(size_t output, const FormulaTensor& own) {
  const FormulaTensor& whole = whole_.outputs[output];
  const FormulaPlacement& placed = call_.outputs[output];
  const FormulaIndex index = solver_.fresh_index(own.shape);
  const auto in_whole = [&](const Formula& at) {
    return cuts_.position(whole.shape[placed.dim], placed.amount, at);
  };
  const FormulaIndex element = placed.kind.is_shard() ? index.edited(placed.dim, in_whole) : index;
  const Formula inside = is_inside(index, own.shape);
  const auto [values, is_defined] =
      Alignment(solver_).aligned(std::array{whole(element), own(index)}, inside);
  return {Status::wrong_values, output, inside && !(is_defined && values[0] == values[1]), element};
}

// By induction on the ranks. Run on what the ranks up to some rank hold together, the op gives the
// combination of their results. That is so for the first rank alone, and for the last they hold the whole.
Gap Obligations::terms_combine(size_t output, const FormulaTensor& own) {
  const FormulaTensor& whole = whole_.outputs[output];
  const FormulaPlacement& placed = call_.outputs[output];
  const auto any_input = [&](const auto& test) { return std::ranges::any_of(call_.inputs, test); };
  if (any_input([](const FormulaPlacement& each) { return each.kind.is_shard() && !each.amount.is(1); }))
    throw NoSymbolicForm("it adds up the terms of a strided shard");
  Combination how{placed.kind.reduction(), placed.amount, share_, cuts_.rank()};
  if (how.reduction == Reduction::sum && decide_(whole.is_bool)) how.reduction = Reduction::max;
  const FormulaIndex index = solver_.fresh_index(whole.shape);
  const Formula inside = cuts_.rank() > 0 && is_inside(index, whole.shape);
  Alignment alignment(solver_, how, any_input([](const auto& each) {
                        return each.kind == Placement::partial(Reduction::avg);
                      }),
                      any_input([](const auto& each) { return each.kind.is_shard(); }));
  const auto [values, is_defined] =
      alignment.aligned(std::array{results_of(Run::through_rank).outputs[output](index),
                                   results_of(Run::before_rank).outputs[output](index), own(index)},
                        inside);
  const Formula both = alignment.aligned(std::array{how(values[1], values[2])}, inside).values[0];
  return {Status::wrong_values, output, inside && !(is_defined && values[0] == both), index};
}

std::optional<Gap> Obligations::first_gap() {
  std::optional<Gap> found;
  const auto is_open = [&](Gap gap) {
    const Solver::Answer answer = solver_.ask(gap.condition);
    gap.is_past_limit = answer == Solver::Answer::unknown;
    if (answer != Solver::Answer::impossible) found = std::move(gap);
    return found.has_value();
  };
  for (size_t o = 0; o < call_.outputs.size(); ++o) {
    const FormulaPlacement& placed = call_.outputs[o];
    if (placed.kind.is_shard() &&
        is_open({Status::wrong_shape, o, !within(placed.dim, 0, whole_.outputs[o].shape.ndim)}))
      return found;
  }
  const FormulaResults own = results_of(Run::rank);
  const bool is_as_whole = solver_.identity(own.requirement) == solver_.identity(whole_.requirement);
  if (!is_as_whole && is_open({Status::rank_error, 0, !own.requirement})) return found;
  solver_.assume(own.requirement);
  if (own.element_requirements.size() != whole_.element_requirements.size())
    throw NoSymbolicForm("its formula asks other things of a piece than of the whole");
  for (size_t i = 0; i < own.element_requirements.size(); ++i) {
    if (is_open(accepts_elements(whole_.element_requirements[i], own.element_requirements[i]))) return found;
  }
  for (size_t o = 0; o < call_.outputs.size(); ++o) {
    const FormulaShape wanted = piece_shape(whole_.outputs[o].shape, call_.outputs[o]);
    if (is_open({Status::wrong_shape, o, !own.outputs[o].shape.equals(wanted)})) return found;
    solver_.assume(own.outputs[o].shape.equals(wanted));
    const bool has_terms = call_.outputs[o].kind.is_partial();
    if (is_open(has_terms ? terms_combine(o, own.outputs[o]) : same_values(o, own.outputs[o]))) return found;
  }
  return std::nullopt;
}

}  // namespace spmdcheck::detail
