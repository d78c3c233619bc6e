#include <cmath>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;

constexpr double kFar = 1;

Operator opposite(Operator op) {
  constexpr std::array<std::pair<Operator, Operator>, 4> kPairs = {{{Operator::equal, Operator::not_equal},
                                                                    {Operator::less, Operator::greater_equal},
                                                                    {Operator::greater, Operator::less_equal},
                                                                    {Operator::in, Operator::not_in}}};
  for (const auto& [one, other] : kPairs) {
    if (op == one || op == other) return op == one ? other : one;
  }
  return op;
}

double gap_between(const Value& a, const Value& b) {
  if (const auto x = a.number(), y = b.number(); x && y) return squashed(std::abs(*x - *y));
  if (a.tuple() == nullptr || b.tuple() == nullptr)
    return apply(Operator::equal, a, b).truthy() ? 0 : kFar / 2;
  const size_t shared = std::min(a.tuple()->size(), b.tuple()->size());
  auto total = static_cast<double>(std::max(a.tuple()->size(), b.tuple()->size()) - shared);
  for (size_t i = 0; i < shared; ++i) total += gap_between((*a.tuple())[i], (*b.tuple())[i]);
  return squashed(total);
}

bool is_compound_test(const Expr& expr) {
  return expr.kind == Kind::conjunction || expr.kind == Kind::disjunction || expr.kind == Kind::comparison;
}

class DistanceMeter {
 public:
  DistanceMeter(const Scope& scope, Aim aim) : scope_(scope), aim_(aim) {}

  /// From making `expr` come out as `wanted`.
  double to(const Expr& expr, bool wanted) const {
    if (expr.kind == Kind::negation) return to(expr.args[0], !wanted);
    if (is_compound_test(expr)) return over_parts(expr, wanted);
    const Value value = evaluate(expr, scope_);
    if (!value.defined()) return kFar;
    if (value.truthy() == wanted) return 0;
    return squashed(std::max(std::abs(value.number().value_or(0)), 1.0));
  }

  /// `buried` is whether `expr` is used for its value, and not just its truth.
  double to_buried_tests(const Expr& expr, bool buried) const {
    if (buried && is_compound_test(expr) && dice(expr).percent(75))
      return to(expr, Rng(aim_ + expr.id).percent(70)) / 4;
    const bool logic =
        expr.kind == Kind::conjunction || expr.kind == Kind::disjunction || expr.kind == Kind::negation;
    double total = 0;
    for (const Expr& arg : expr.args) total += to_buried_tests(arg, buried || !logic);
    return total;
  }

 private:
  Rng dice(const Expr& expr) const { return Rng(derive_seed(aim_, expr.id)); }

  /// A part is an operand of `and` or `or`, or one link of a chain of comparisons.
  double to_part(const Expr& expr, int64_t i, bool wanted) const {
    if (expr.kind != Kind::comparison) return to(expr.args[i], wanted);
    return to_relation(expr.args[i], wanted ? expr.operators[i] : opposite(expr.operators[i]),
                       expr.args[i + 1]);
  }

  double over_parts(const Expr& expr, bool wanted) const {
    const int64_t count = std::ssize(expr.args) - (expr.kind == Kind::comparison ? 1 : 0);
    double total = 0;
    if (count == 1 || wanted != (expr.kind == Kind::disjunction)) {
      for (int64_t i = 0; i < count; ++i) total += to_part(expr, i, wanted);
    } else if (aim_ == kAnyWay) {
      total = to_part(expr, 0, wanted);
      for (int64_t i = 1; i < count && total > 0; ++i) total = std::min(total, to_part(expr, i, wanted));
    } else {
      Rng rng = dice(expr);
      const int64_t chosen = rng.below(count);
      total = to_part(expr, chosen, wanted);
      // Mostly the chosen part alone must settle it, or its cases would hide among those of the others.
      const bool alone = rng.percent(70);
      for (int64_t i = 0; alone && i < count; ++i) {
        if (i != chosen) total += DistanceMeter(scope_, kAnyWay).to_part(expr, i, !wanted) / 2;
      }
    }
    return total;
  }

  double to_relation(const Expr& left, Operator op, const Expr& right) const {
    const Value a = evaluate(left, scope_);
    const Value b = evaluate(right, scope_);
    const Value truth = apply(op, a, b);
    if (!truth.defined()) return kFar;
    if (op == Operator::equal) return truth.truthy() ? 0 : gap_between(a, b);
    if (op == Operator::in && b.tuple() != nullptr && !b.tuple()->empty()) {
      if (aim_ != kAnyWay) return gap_between(a, dice(right).one_of(*b.tuple()));
      double least = kFar;
      for (const Value& candidate : *b.tuple()) least = std::min(least, gap_between(a, candidate));
      return least;
    }
    const auto x = a.number();
    const auto y = b.number();
    if (op == Operator::not_equal || !x || !y) return truth.truthy() ? 0 : kFar / 2;
    const double edge = *y + (op == Operator::less ? -1 : op == Operator::greater ? 1 : 0);
    const bool integers = a.integer() != nullptr && b.integer() != nullptr;
    if (integers && aim_ != kAnyWay && dice(right).percent(25)) {
      return squashed(std::abs(*x - edge)) * (truth.truthy() ? 0.25 : 1);
    }
    return truth.truthy() ? 0 : squashed(std::abs(*x - *y) + 1);
  }

  const Scope& scope_;
  Aim aim_;
};

}  // namespace

double distance(const Expr& guard, const Scope& scope, Aim aim) {
  const DistanceMeter meter(scope, aim);
  return meter.to(guard, true) + (aim == kAnyWay ? 0 : meter.to_buried_tests(guard, false));
}

double distance_of_buried_tests(const Expr& expr, const Scope& scope, Aim aim) {
  return aim == kAnyWay ? 0 : DistanceMeter(scope, aim).to_buried_tests(expr, true);
}

}  // namespace spmdcheck::detail
