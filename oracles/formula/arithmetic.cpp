#include <cmath>
#include <utility>

#include "spmdcheck/oracles/formula/formula.h"

namespace spmdcheck {
namespace {

using detail::FormulaNode;
using Kind = FormulaNode::Kind;
using Function = FormulaNode::Function;
using Sort = Formula::Sort;

Formula made(Sort sort, FormulaNode node) {
  node.has_atoms = node.is_atom();
  for (const Formula& arg : node.args) node.has_atoms |= arg.node() != nullptr && arg.node()->has_atoms;
  return {sort, std::make_shared<const FormulaNode>(std::move(node))};
}

bool are_constants(const Formula& a, const Formula& b) { return a.node() == nullptr && b.node() == nullptr; }
Sort number_sort(const Formula& a, const Formula& b) { return std::max({a.sort(), b.sort(), Sort::integer}); }
Formula as_truth(const Formula& x) { return x.sort() == Sort::truth ? x : x != 0; }

double value_of(Function function, std::span<const Formula> args) {
  const double x = args[0].real();
  switch (function) {
    case Function::reciprocal:
      return 1 / x;
    case Function::exp:
      return std::exp(x);
    case Function::log:
      return std::log(x);
    case Function::sqrt:
      return std::sqrt(x);
    case Function::sin:
      return std::sin(x);
    case Function::cos:
      return std::cos(x);
    case Function::tanh:
      return std::tanh(x);
    case Function::erf:
      return std::erf(x);
    case Function::power:
      return std::pow(x, args[1].real());
    case Function::norm:
      break;
  }
  return std::pow(std::pow(std::abs(args[1].real()), x) + std::pow(std::abs(args[2].real()), x), 1 / x);
}

Formula divided(Kind kind, const Formula& a, const Formula& b) {
  if (b.is(1) || b.is(0)) return kind == Kind::quotient ? a : 0;
  if (b.is(-1)) return kind == Kind::quotient ? -a : 0;
  if (!are_constants(a, b)) return made(Sort::integer, {kind, {a, b}});
  const int64_t rest = a.integer() % b.integer();
  const int64_t down = rest != 0 && (rest < 0) != (b.integer() < 0) ? 1 : 0;
  return kind == Kind::quotient ? a.integer() / b.integer() - down : rest + down * b.integer();
}

Formula folded_now(Reduction reduction, const FormulaShape& shape, const ElementFormula& term,
                   const Formula& order) {
  const bool falls = reduction == Reduction::min || (reduction == Reduction::norm && order.real() < 0);
  Formula total = reduction == Reduction::prod  ? 1
                  : reduction == Reduction::max ? -HUGE_VAL
                  : falls                       ? HUGE_VAL
                                                : 0;
  double count = 0;
  detail::for_each_index(shape, [&](const FormulaIndex& at) {
    total = detail::combined(reduction, order, total, term(at));
    ++count;
  });
  return reduction == Reduction::avg ? total / count : total;
}

}  // namespace

Formula operator+(const Formula& a, const Formula& b) {
  const Sort sort = number_sort(a, b);
  if (int64_t sum = 0; are_constants(a, b)) {
    if (sort == Sort::real) return a.real() + b.real();
    if (!__builtin_add_overflow(a.integer(), b.integer(), &sum)) return sum;
  }
  if (a.is(0) && b.sort() == sort) return b;
  return b.is(0) && a.sort() == sort ? a : made(sort, {Kind::add, {a, b}});
}

Formula operator*(const Formula& a, const Formula& b) {
  const Sort sort = number_sort(a, b);
  if (int64_t product = 0; are_constants(a, b)) {
    if (sort == Sort::real) return a.real() * b.real();
    if (!__builtin_mul_overflow(a.integer(), b.integer(), &product)) return product;
  }
  if (sort == Sort::integer && (a.is(0) || b.is(0))) return 0;
  if (a.is(1) && b.sort() == sort) return b;
  return b.is(1) && a.sort() == sort ? a : made(sort, {Kind::multiply, {a, b}});
}

Formula operator/(const Formula& a, const Formula& b) {
  if (are_constants(a, b)) return a.real() / b.real();
  // Not as a constant, which would be rounded.
  return a * made(Sort::real, {.kind = Kind::function, .args = {b}, .function = Function::reciprocal});
}

Formula operator==(const Formula& a, const Formula& b) {
  if (are_constants(a, b))
    return number_sort(a, b) == Sort::real ? a.real() == b.real() : a.integer() == b.integer();
  return a.node() == b.node() ? true : made(Sort::truth, {Kind::equal, {a, b}});
}

Formula operator<(const Formula& a, const Formula& b) {
  if (!are_constants(a, b)) return made(Sort::truth, {Kind::less, {a, b}});
  return number_sort(a, b) == Sort::real ? a.real() < b.real() : a.integer() < b.integer();
}

Formula operator!(const Formula& a) {
  if (a.node() == nullptr) return a.is(0);
  return a.node()->kind == Kind::negation ? a.node()->args[0]
                                          : made(Sort::truth, {Kind::negation, {as_truth(a)}});
}

Formula operator&&(const Formula& a, const Formula& b) {
  if (a.is(0) || b.is(0)) return false;
  if (a.node() == nullptr || b.node() == nullptr) return as_truth(a.node() == nullptr ? b : a);
  return made(Sort::truth, {Kind::both, {as_truth(a), as_truth(b)}});
}

Formula exp(const Formula& x) { return detail::function_of(Function::exp, {x}); }
Formula log(const Formula& x) { return detail::function_of(Function::log, {x}); }
Formula sqrt(const Formula& x) { return detail::function_of(Function::sqrt, {x}); }
Formula tanh(const Formula& x) { return detail::function_of(Function::tanh, {x}); }
Formula pow(const Formula& x, const Formula& exponent) {
  return detail::function_of(Function::power, {x, exponent});
}

Formula choose(const Formula& condition, const Formula& a, const Formula& b) {
  if (condition.node() == nullptr) return condition.is(0) ? b : a;
  if (a.sort() == b.sort() && (a == b).is(1)) return a;
  return made(std::max(a.sort(), b.sort()), {Kind::choice, {as_truth(condition), a, b}});
}

Formula quotient(const Formula& a, const Formula& b) { return divided(Kind::quotient, a, b); }
Formula modulo(const Formula& a, const Formula& b) { return divided(Kind::modulo, a, b); }

Formula floored(const Formula& x) {
  if (x.sort() != Sort::real) return x + 0;
  if (x.node() != nullptr) return made(Sort::integer, {Kind::floor, {x}});
  return std::abs(x.real()) < 0x1p63 ? Formula(static_cast<int64_t>(std::floor(x.real()))) : x;
}

Formula fold_over(Reduction reduction, const FormulaShape& shape, ElementFormula term, const Formula& order) {
  if (detail::Evaluation::is_on()) return folded_now(reduction, shape, term, order);
  std::vector<Formula> args(shape.slots.begin(), shape.slots.end());
  args.push_back(shape.ndim);
  args.push_back(order);
  return made(Sort::real,
              {.kind = Kind::fold, .args = std::move(args), .reduction = reduction, .term = std::move(term)});
}

Formula sum_to(const Formula& count, const std::function<Formula(const Formula&)>& term) {
  return fold_over(Reduction::sum, {count}, [term](const FormulaIndex& at) { return term(at.slots[0]); });
}

namespace detail {
namespace {

thread_local bool is_evaluating = false;

}  // namespace

Evaluation::Evaluation() : was_on_(std::exchange(is_evaluating, true)) {}
Evaluation::~Evaluation() { is_evaluating = was_on_; }
bool Evaluation::is_on() { return is_evaluating; }

Formula unknown(std::string name, Sort sort, std::vector<Formula> args) {
  return made(sort, {Kind::unknown, std::move(args), std::move(name)});
}

Formula element_of(std::string tensor, Sort sort, const FormulaIndex& at, const Formula& is_bool,
                   bool is_nonnegative) {
  std::vector<Formula> args(at.slots.begin(), at.slots.end());
  args.push_back(is_bool);
  args.emplace_back(is_nonnegative);
  return made(sort, {Kind::element, std::move(args), std::move(tensor)});
}

Formula function_of(Function function, std::vector<Formula> args) {
  if (Evaluation::is_on()) return value_of(function, args);
  return made(Sort::real, {.kind = Kind::function, .args = std::move(args), .function = function});
}

Formula with_args(const Formula& formula, std::vector<Formula> args) {
  return made(formula.sort(), {formula.node()->kind, std::move(args), formula.node()->name});
}

Formula combined(Reduction reduction, const Formula& order, const Formula& a, const Formula& b) {
  switch (reduction) {
    case Reduction::prod:
      return a * b;
    case Reduction::max:
      return maximum(a, b);
    case Reduction::min:
      return minimum(a, b);
    case Reduction::norm:
      return function_of(Function::norm, {order, a, b});
    default:
      return a + b;
  }
}

Formula pick_from(std::span<const Formula> items, const Formula& at, Formula otherwise) {
  for (int i = static_cast<int>(items.size()) - 1; i >= 0; --i)
    otherwise = choose(at == i, items[i], otherwise);
  return otherwise;
}

}  // namespace detail
}  // namespace spmdcheck
