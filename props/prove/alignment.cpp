#include "spmdcheck/props/prove/alignment.h"

#include <fmt/core.h>

namespace spmdcheck::detail {
namespace {

using NodeKind = FormulaNode::Kind;
using Function = FormulaNode::Function;

bool are_alike(const Formula& a, const Formula& b) {
  const FormulaNode& x = *a.node();
  const FormulaNode& y = *b.node();
  return x.kind == y.kind && x.name == y.name && x.function == y.function && x.reduction == y.reduction;
}

Formula is_in_domain(Function function, std::span<const Formula> args) {
  switch (function) {
    case Function::reciprocal:
      return args[0] != 0;
    case Function::log:
      return args[0] > 0;
    case Function::power:
      return args[0] > 0 || (args[0] == 0 && args[1] >= 0);
    case Function::sqrt:
      return args[0] >= 0;
    default:
      return true;
  }
}

const Formula& order_of(const Formula& fold) { return fold.node()->args.back(); }

Formula same_sizes(const FormulaShape& a, const FormulaShape& b) {
  Formula all = true;
  for (int slot = 0; slot < kMaxDims; ++slot) all = all && a.slots[slot] == b.slots[slot];
  return all;
}

}  // namespace

Formula Combination::operator()(const Formula& first, const Formula& second) const {
  if (reduction == Reduction::avg) return share * first + (1 - share) * second;
  return combined(reduction, order, first, second);
}

Alignment::Aligned Alignment::aligned(std::span<const Formula> runs, const Formula& given) {
  std::vector<std::vector<Formula>> atoms(runs.size());
  for (size_t run = 0; run < runs.size(); ++run) {
    std::unordered_map<const FormulaNode*, bool> seen;
    list_atoms(runs[run], seen, atoms[run]);
  }
  const Formula outer = std::exchange(is_defined_, true);
  // The runs follow one formula, so their atoms come in the same order. A wrong match only proves less.
  for (const Formula& atom : atoms[0]) {
    std::vector<Formula> matched = {atom};
    for (std::vector<Formula>& others : std::span(atoms).subspan(1)) {
      const auto other =
          std::ranges::find_if(others, [&](const Formula& each) { return are_alike(atom, each); });
      if (other == others.end()) continue;
      matched.push_back(*other);
      others.erase(other);
    }
    if (atom.node()->kind != NodeKind::fold) align_applications(matched, given);
    if (atom.node()->kind == NodeKind::fold && matched.size() == runs.size()) align_folds(matched, given);
  }
  Aligned result;
  for (const Formula& run : runs) result.values.push_back(replaced(run));
  result.is_defined = std::exchange(is_defined_, outer);
  return result;
}

void Alignment::list_atoms(const Formula& formula, std::unordered_map<const FormulaNode*, bool>& seen,
                           std::vector<Formula>& atoms) const {
  const FormulaNode* node = formula.node();
  if (node == nullptr || !node->has_atoms || replacements_.contains(node) || std::exchange(seen[node], true))
    return;
  for (const Formula& arg : node->args) list_atoms(arg, seen, atoms);
  if (node->is_atom()) atoms.push_back(formula);
}

void Alignment::replace(const Formula& formula, const Formula& by) {
  replacements_.try_emplace(formula.node(), formula, by);
}

Formula Alignment::replaced(const Formula& formula) {
  const FormulaNode* node = formula.node();
  if (node == nullptr || !node->has_atoms) return formula;
  if (const auto known = replacements_.find(node); known != replacements_.end()) return known->second.second;
  std::vector<Formula> args;
  args.reserve(node->args.size());
  for (const Formula& arg : node->args) args.push_back(replaced(arg));
  if (node->kind == NodeKind::function) is_defined_ = is_defined_ && is_in_domain(node->function, args);
  Formula result =
      node->is_atom() ? unknown_for(formula, std::move(args)) : with_args(formula, std::move(args));
  replace(formula, result);
  return result;
}

Formula Alignment::unknown_for(const Formula& atom, std::vector<Formula> args) {
  const FormulaNode& node = *atom.node();
  if (node.kind == NodeKind::fold) {
    Formula total = solver_.fresh(Formula::Sort::real);
    if (node.reduction == Reduction::norm) solver_.assume(total >= 0);
    return total;
  }
  if (node.kind == NodeKind::element) {
    Formula element = unknown(node.name, atom.sort(), {args.begin(), args.begin() + kMaxDims});
    solver_.assume(implies(args[kMaxDims], element == 0 || element == 1) &&
                   implies(args.back(), element >= 0));
    return element;
  }
  for (Formula& arg : args) arg = arg + 0.0;
  Formula value =
      unknown(fmt::format("function {}", static_cast<int>(node.function)), Formula::Sort::real, args);
  if (node.function == Function::norm) {
    const Formula sum = magnitude(args[1]) + magnitude(args[2]);
    solver_.assume(value >= 0 && implies(args[0] == 1, value == sum));
    if (solver_.is_exact())
      solver_.assume(implies(args[0] == 2, value * value == args[1] * args[1] + args[2] * args[2]));
  } else if (node.function == Function::power && solver_.is_exact()) {
    solver_.assume(implies(args[1] == 2, value == args[0] * args[0]));
  } else if (node.function == Function::reciprocal && solver_.is_exact()) {
    solver_.assume(implies(args[0] != 0, value * args[0] == 1));
  } else if (node.function == Function::exp && sought_.reduction >= Reduction::max) {
    for (const auto& [x, y] : rising_)
      solver_.assume((x < args[0]) == (y < value) && (x > args[0]) == (y > value));
    rising_.emplace_back(args[0], value);
  }
  return value;
}

// Where the operands are equal, the very same unknown stands for all. Most proofs then need no arithmetic.
void Alignment::align_applications(std::span<const Formula> atoms, const Formula& given) {
  const Formula others_defined = is_defined_;
  const Formula whole = replaced(atoms[0]);
  is_defined_ = others_defined;
  for (const Formula& other : atoms.subspan(1)) {
    Formula same = true;
    for (size_t i = 0; i < other.node()->args.size(); ++i) {
      if (other.node()->kind == NodeKind::element && i >= kMaxDims) break;
      same = same && replaced(atoms[0].node()->args[i]) == replaced(other.node()->args[i]);
    }
    if (solver_.proves(implies(given, same))) replace(other, whole);
  }
}

Alignment::Aligned Alignment::aligned_terms(std::span<const Formula> folds,
                                            std::span<const FormulaIndex> indices, const Formula& inside) {
  std::vector<Formula> terms;
  terms.reserve(folds.size());
  for (size_t run = 0; run < folds.size(); ++run) terms.push_back(folds[run].node()->term(indices[run]));
  Replacements outer = replacements_;
  Aligned result = aligned(terms, inside);
  replacements_ = std::move(outer);
  return result;
}

Formula Alignment::are_adjoining(std::span<const Formula> folds, const Formula& given) {
  const FormulaShape both = shape_folded(*folds[0].node());
  const FormulaShape first = shape_folded(*folds[1].node());
  const FormulaShape second = shape_folded(*folds[2].node());
  const bool is_mean = folds[0].node()->reduction == Reduction::avg;
  Formula law = false;
  for (int cut = 0; cut < kMaxDims; ++cut) {
    // A mean weighs its parts as an average does only if every rank has as many terms.
    Formula here = first.slots[cut] >= 0 && second.slots[cut] >= 0 &&
                   both.slots[cut] == first.slots[cut] + second.slots[cut] &&
                   (!is_mean || first.slots[cut] == sought_.rank * second.slots[cut]);
    for (int slot = 0; slot < kMaxDims; ++slot) {
      if (slot != cut)
        here = here && both.slots[slot] == first.slots[slot] && both.slots[slot] == second.slots[slot];
    }
    law = law || here;
  }
  const Formula fits = law;
  for (size_t part = 1; part <= 2; ++part) {
    const FormulaShape& shape = part == 1 ? first : second;
    const FormulaIndex own = solver_.fresh_index(shape);
    FormulaIndex whole = own;
    for (int slot = 0; slot < kMaxDims && part == 2; ++slot)
      whole.slots[slot] =
          own.slots[slot] + choose(shape.slots[slot] == both.slots[slot], 0, first.slots[slot]);
    const Formula inside = is_inside(own, shape);
    const Aligned terms =
        aligned_terms(std::array{folds[0], folds[part]}, std::array{whole, own}, given && fits && inside);
    law = law && order_of(folds[0]) == order_of(folds[part]) &&
          implies(inside, terms.is_defined && terms.values[0] == terms.values[1]);
  }
  return law;
}

// Each law's condition is about all indices. It is stated for a fresh one, which stands for one where it
// fails. So if it cannot be proved, the law may still be assumed; but only one law for each such index.
void Alignment::align_folds(std::span<const Formula> folds, const Formula& given) {
  const FormulaNode& whole = *folds[0].node();
  const FormulaShape shape = shape_folded(whole);
  Formula same_range = true;
  for (const Formula& other : folds.subspan(1))
    same_range =
        same_range && same_sizes(shape, shape_folded(*other.node())) && order_of(folds[0]) == order_of(other);
  const auto total = [&](size_t run) { return replaced(folds[run]); };
  const auto combine = [&](const Combination& how) { return replaced(how(total(1), total(2))); };
  Combination own = sought_;
  own.reduction = whole.reduction;
  own.order = order_of(folds[0]);

  std::optional<Formula> adjoining;
  if (folds.size() == 3 && has_shards_ && !solver_.proves(implies(given, same_range))) {
    adjoining = are_adjoining(folds, given);
    if (solver_.proves(implies(given, *adjoining))) return replace(folds[0], combine(own));
  }

  const FormulaIndex index = solver_.fresh_index(shape);
  const Formula inside = is_inside(index, shape);
  const Aligned terms = aligned_terms(folds, std::vector(folds.size(), index), given && same_range && inside);
  const auto termwise = [&](const Formula& relation) {
    return same_range && implies(inside, terms.is_defined && relation);
  };
  const Formula all_equal =
      termwise(terms.values[0] == terms.values[1] && terms.values[0] == terms.values.back());
  if (solver_.proves(implies(given, all_equal))) {
    for (const Formula& other : folds.subspan(1)) replace(other, total(0));
    return;
  }
  const bool is_linear = whole.reduction == Reduction::sum || whole.reduction == Reduction::avg;
  std::optional<std::pair<Formula, Combination>> wanted;
  for (const Reduction reduction : {Reduction::avg, is_linear ? Reduction::sum : whole.reduction}) {
    if (folds.size() < 3 || (reduction == Reduction::avg && !(is_linear && has_averages_))) continue;
    Combination how = own;
    how.reduction = reduction;
    const Formula condition = termwise(terms.values[0] == replaced(how(terms.values[1], terms.values[2])));
    if (solver_.proves(implies(given, condition))) return replace(folds[0], combine(how));
    if (reduction == sought_.reduction) wanted.emplace(condition, how);
  }
  if (adjoining) solver_.assume(implies(given && *adjoining, total(0) == combine(own)));
  solver_.assume(
      wanted ? implies(given && wanted->first, total(0) == combine(wanted->second))
             : implies(given && all_equal, total(0) == total(1) && total(0) == total(folds.size() - 1)));
}

}  // namespace spmdcheck::detail
