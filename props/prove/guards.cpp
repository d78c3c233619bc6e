#include "spmdcheck/props/prove/guards.h"

#include <numeric>
#include <utility>

#include "spmdcheck/oracles/scalar/scalar.h"
#include "spmdcheck/props/prove/guard_values.h"

namespace spmdcheck::detail {
namespace {

/// It follows `evaluate`, node for node.
class GuardReader {
 public:
  using Kind = Expr::Kind;

  explicit GuardReader(GuardScope& scope) : scope_(scope), whole_(scope.call.whole) {}

  /// As a truth, whatever the operands of `and` and `or` are.
  GuardValue truth(const Expr& expr) {
    if (expr.kind == Kind::conjunction || expr.kind == Kind::disjunction)
      return logic(expr, &GuardReader::truth);
    const Formula outside = std::exchange(rounds_, false);
    const GuardValue own = value(expr);
    const Formula rounds = std::exchange(rounds_, outside);
    if (rounds.is(0)) return {own.is_truthy(), own.is_defined};
    return {choose(rounds, scope_.solver.fresh(Formula::Sort::truth), own.is_truthy()),
            rounds || own.is_defined};
  }

  GuardValue value(const Expr& expr) {
    switch (expr.kind) {
      case Kind::constant:
      case Kind::omitted:
        return GuardValue::of(expr.constant);
      case Kind::d:
        return {scope_.d};
      case Kind::e:
        return {scope_.e};
      case Kind::b:
        return {scope_.d - scope_.widest_ndim};
      case Kind::f:
        return {scope_.f};
      case Kind::ranks:
        return {scope_.cuts.ranks()};
      case Kind::attr:
      case Kind::dim:
      case Kind::new_dim:
      case Kind::dims:
        return attribute(expr);
      case Kind::kept:
        return kept(expr);
      case Kind::absent:
        if (expr.input >= 0) return {!whole_.inputs[expr.input]};
        return {reduced(expr) != nullptr ? scope_.has_no_dims : whole_.attrs.at(expr.name).index() == 0};
      case Kind::finite:
        return {true};
      case Kind::shape:
      case Kind::ndim:
      case Kind::numel:
      case Kind::dtype:
        return of_input(expr);
      case Kind::even:
      case Kind::filled:
      case Kind::broadcasts:
        return of_size(expr);
      case Kind::pieces:
        throw NoSymbolicForm("its guard uses `pieces` other than after `in`");
      case Kind::length:
      case Kind::product:
      case Kind::count:
        return tally(expr);
      case Kind::least:
      case Kind::greatest:
        return extreme(expr);
      case Kind::tuple:
        return tuple(expr);
      case Kind::item:
        if (expr.args[0].kind == Kind::shape) return size_at(expr.args[0].input, value(expr.args[1]));
        return item(value(expr.args[0]), value(expr.args[1]));
      case Kind::slice:
        if (expr.args[3].kind != Kind::omitted) throw NoSymbolicForm("its guard has a slice with a step");
        return slice(value(expr.args[0]), bound(expr.args[1]), bound(expr.args[2]));
      case Kind::negation: {
        const GuardValue operand = truth(expr.args[0]);
        return {!operand.number, operand.is_defined};
      }
      case Kind::conjunction:
      case Kind::disjunction:
        return logic(expr, &GuardReader::value);
      case Kind::arithmetic:
      case Kind::comparison:
        break;
    }
    return chain(expr);
  }

 private:
  static GuardValue tuple_of(const FormulaShape& shape) {
    std::vector<Formula> sizes(kMaxDims);
    for (int dim = 0; dim < kMaxDims; ++dim) sizes[dim] = shape[dim];
    return GuardValue::tuple(shape.ndim, sizes);
  }

  Formula first_ndim() const { return whole_.inputs[0].value_or(FormulaTensor{}).shape.ndim; }
  const FormulaDims* reduced(const Expr& expr) const {
    return std::get_if<FormulaDims>(&whole_.attrs.at(expr.name));
  }
  Formula dim_in_slot(int slot) const { return maximum(first_ndim(), 1) - 1 - slot; }

  Formula is_among(const Formula& dim, const FormulaDims& dims) const {
    Formula any = false;
    for (int slot = 0; slot < kMaxDims; ++slot) any = any || (dims[slot] && dim == dim_in_slot(slot));
    return any;
  }

  GuardValue reduced_dims(const Expr& expr, const FormulaDims& dims) {
    Formula count = 0;
    Formula one = 0;
    for (int slot = 0; slot < kMaxDims; ++slot) {
      count = count + dims[slot];
      one = choose(dims[slot], dim_in_slot(slot), one);
    }
    if (expr.kind == Kind::dim) return {one, count == 1};
    // They may be listed in any order.
    std::vector<Formula> listed;
    for (int at = 0; at < kMaxDims; ++at) {
      const Formula dim = unknown("listed dim", Formula::Sort::integer, {at});
      Formula fact = is_among(dim, dims);
      for (const Formula& earlier : listed) fact = fact && dim != earlier;
      scope_.solver.assume(implies(at < count, fact));
      listed.push_back(dim);
    }
    return GuardValue::tuple(count, listed);
  }

  GuardValue attribute(const Expr& expr) {
    const FormulaAttr& attr = whole_.attrs.at(expr.name);
    if (const FormulaDims* dims = reduced(expr)) return reduced_dims(expr, *dims);
    const Formula count = expr.kind == Kind::new_dim ? first_ndim() + 1 : maximum(first_ndim(), 1);
    const auto wrapped = [&](const Formula& x) {
      return expr.kind == Kind::attr ? x : x + choose(x < 0, count, 0);
    };
    if (const auto* number = std::get_if<Formula>(&attr)) return {wrapped(*number)};
    if (const auto* text = std::get_if<std::string>(&attr)) return {.text = *text};
    const auto* list = std::get_if<FormulaShape>(&attr);
    if (list == nullptr) return GuardValue::undefined();
    GuardValue items = tuple_of(*list);
    for (GuardValue& each : items.items) each.number = wrapped(each.number);
    return items;
  }

  GuardValue size_at(int input, const GuardValue& dim) const {
    const std::optional<FormulaTensor>& tensor = whole_.inputs[input];
    if (!tensor || !dim.is_integer()) return GuardValue::undefined();
    return {tensor->shape[dim.number + 0],
            dim.is_defined && within(dim.number, -tensor->shape.ndim, tensor->shape.ndim)};
  }

  GuardValue kept(const Expr& expr) {
    const GuardValue asked = value(expr.args[0]);
    const Formula dim = asked.number + choose(asked.number < 0, first_ndim(), 0);
    const FormulaDims& dims = *reduced(expr);
    Formula before = 0;
    for (int slot = 0; slot < kMaxDims; ++slot) before = before + (dims[slot] && dim_in_slot(slot) < dim);
    const auto keepdim = whole_.attrs.find("keepdim");
    const auto* keeps = keepdim != whole_.attrs.end() ? std::get_if<Formula>(&keepdim->second) : nullptr;
    const bool is_kept = keeps != nullptr && keeps->sort() == Formula::Sort::truth && scope_.decide(*keeps);
    return {is_kept ? dim : dim - before, size_at(0, asked).is_defined && !is_among(dim, dims)};
  }

  GuardValue of_input(const Expr& expr) {
    const std::optional<FormulaTensor>& input = whole_.inputs[expr.input];
    if (!input) return GuardValue::undefined();
    if (expr.kind == Kind::shape) return tuple_of(input->shape);
    if (expr.kind == Kind::ndim) return {input->shape.ndim};
    if (expr.kind == Kind::numel)
      return {std::accumulate(input->shape.slots.begin(), input->shape.slots.end(), Formula(1),
                              std::multiplies())};
    const auto is_its_own = [&](DType dtype) {
      return scope_.decide(is_dtype(whole_.dtypes[expr.input], dtype));
    };
    return {.text = std::string(name_of(*std::find_if(kDTypes.begin(), kDTypes.end() - 1, is_its_own)))};
  }

  /// The factor with which this axis cuts that dim of the input, or would.
  Formula factor_at(int input, const Formula& dim) const {
    if (!scope_.are_inputs_placed) return 1;
    const FormulaPlacement& placed = scope_.call.inputs[input];
    const Formula ndim = whole_.inputs[input].value_or(FormulaTensor{}).shape.ndim;
    return placed.kind.is_shard() ? choose(placed.dim == dim + choose(dim < 0, ndim, 0), placed.amount, 1)
                                  : 1;
  }

  /// Whether a rank's piece of the dim that `expr` asks about has that length.
  GuardValue has_piece(const Expr& expr, const Formula& length) {
    const GuardValue dim = value(expr.args[0]);
    const GuardValue size = size_at(expr.input, dim);
    const bool is_plain = factor_at(expr.input, dim.number).is(1);
    return {is_plain ? scope_.cuts.has_piece(size.number, length) : scope_.solver.fresh(Formula::Sort::truth),
            size.is_defined};
  }

  GuardValue of_size(const Expr& expr) {
    if (expr.kind == Kind::filled) {
      const GuardValue is_empty = has_piece(expr, 0);
      return {!is_empty.number, is_empty.is_defined};
    }
    const GuardValue dim = value(expr.args[0]);
    const GuardValue size = size_at(expr.input, dim);
    if (expr.kind == Kind::broadcasts)
      return {!size.is_defined || size.number == 1, dim.is_defined && dim.is_integer()};
    return {modulo(size.number, scope_.cuts.ranks() * factor_at(expr.input, dim.number)) == 0,
            size.is_defined};
  }

  GuardValue tally(const Expr& expr) {
    const GuardValue all = value(expr.args[0]);
    if (all.text && expr.kind == Kind::length) throw NoSymbolicForm("its guard takes the length of a string");
    if (!all.length) return GuardValue::undefined();
    if (expr.kind == Kind::length) return {*all.length, all.is_defined};
    const bool multiplies = expr.kind == Kind::product;
    const GuardValue sought = value(expr.args.back());
    GuardValue total{multiplies ? 1 : 0, all.is_defined && sought.is_defined};
    for (int i = 0; i < std::ssize(all.items); ++i) {
      const GuardValue own =
          multiplies ? GuardValue{all.numbers()[i]} : apply(Operator::equal, all.items[i], sought);
      total = apply(multiplies ? Operator::multiply : Operator::add, total,
                    {choose(i < *all.length, own.number, multiplies ? 1 : 0)});
    }
    return total;
  }

  GuardValue extreme(const Expr& expr) {
    const GuardValue all = expr.args.size() == 1 ? value(expr.args[0]) : tuple(expr);
    const std::vector<Formula> numbers = all.numbers();
    if (!all.length || numbers.empty()) return GuardValue::undefined();
    Formula best = numbers[0];
    for (int i = 1; i < std::ssize(numbers); ++i)
      best = choose(i < *all.length && (expr.kind == Kind::least ? numbers[i] < best : numbers[i] > best),
                    numbers[i], best);
    return {best, all.is_defined && *all.length > 0};
  }

  GuardValue tuple(const Expr& expr) {
    GuardValue result{.length = std::ssize(expr.args)};
    for (const Expr& arg : expr.args)
      result.is_defined = result.is_defined && result.items.emplace_back(value(arg)).is_defined;
    return result;
  }

  std::optional<GuardValue> bound(const Expr& expr) {
    return expr.kind == Kind::omitted ? std::nullopt : std::optional(value(expr));
  }

  GuardValue logic(const Expr& expr, GuardValue (GuardReader::*read)(const Expr&)) {
    GuardValue result = (this->*read)(expr.args[0]);
    for (const Expr& arg : std::span(expr.args).subspan(1)) {
      const Formula settles = expr.kind == Kind::disjunction ? result.is_truthy() : !result.is_truthy();
      if (settles.is(1) || result.is_defined.is(0)) break;
      const GuardValue next = (this->*read)(arg);
      if (!result.is_integer() || !next.is_integer())
        throw NoSymbolicForm("its guard uses the value of an `and` or an `or` that is no integer");
      result = {choose(settles, result.number, next.number),
                result.is_defined && (settles || next.is_defined)};
    }
    return result;
  }

  GuardValue chain(const Expr& expr) {
    GuardValue left = value(expr.args[0]);
    const Operator first = expr.operators[0];
    if (const Expr& right = expr.args[1];
        first >= Operator::in && expr.args.size() == 2 && left.is_number()) {
      const FormulaDims* dims = right.kind == Kind::dims ? reduced(right) : nullptr;
      if (dims != nullptr || right.kind == Kind::pieces) {
        const GuardValue is_in =
            dims != nullptr ? GuardValue{is_among(left.number, *dims)} : has_piece(right, left.number);
        return {first == Operator::in ? is_in.number : !is_in.number, left.is_defined && is_in.is_defined};
      }
    }
    GuardValue so_far{true};
    for (size_t i = 0; i < expr.operators.size(); ++i) {
      GuardValue right = value(expr.args[i + 1]);
      GuardValue result = apply(expr.operators[i], left, right);
      if (expr.kind == Kind::arithmetic)
        rounds_ = rounds_ || may_round(expr.operators[i], left, right, result);
      so_far = {so_far.number && result.is_truthy(),
                so_far.is_defined && implies(so_far.number, result.is_defined)};
      left = std::move(expr.kind == Kind::comparison ? right : result);
    }
    return expr.kind == Kind::comparison ? so_far : left;
  }

  GuardScope& scope_;
  const FormulaArguments& whole_;
  /// Where the arithmetic of the condition being read is not exact. Its truth is then unknown.
  Formula rounds_ = false;
};

}  // namespace

Formula guard_holds(const Expr& guard, GuardScope& scope) {
  const GuardValue truth = GuardReader(scope).truth(guard);
  return truth.is_defined && truth.number;
}

GuardNumber number_of(const Expr& expr, GuardScope& scope) {
  const GuardValue value = GuardReader(scope).value(expr);
  return {value.number + 0, value.is_defined && value.is_number()};
}

}  // namespace spmdcheck::detail
