#include "spmdcheck/rules/syntax/expr.h"

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry/registry.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;

Value tuple_of(const Shape& numbers) {
  Tuple items;
  items.reserve(numbers.size());
  for (int64_t number : numbers) items.push_back({number});
  return {std::move(items)};
}

Value attr_value(const AttrValue* attr) {
  if (const auto* flag = std::get_if<bool>(attr)) return Value::of(*flag);
  if (const auto* integer = std::get_if<int64_t>(attr)) return {*integer};
  if (const auto* real = std::get_if<double>(attr)) return {*real};
  if (const auto* text = std::get_if<std::string>(attr)) return {*text};
  if (const auto* list = std::get_if<Shape>(attr)) return tuple_of(*list);
  return {};
}

Shape dims_in(const Expr& expr, const Sketch& call) {
  const auto& first = call.inputs[0];
  const int ndim = first ? first->shape.size() : 0;
  const AttrValue* attr = call.attrs.find(expr.name);
  Shape dims;
  if (const auto* dim = std::get_if<int64_t>(attr)) dims.push_back(*dim);
  if (const auto* list = std::get_if<Shape>(attr)) dims = *list;
  const int count = dim_count(expr.kind == Kind::new_dim ? AttrKind::new_dim : AttrKind::dim, ndim);
  for (int64_t& dim : dims) dim += dim < 0 ? count : 0;
  if (dims.empty()) {
    for (int d = 0; d < ndim; ++d) dims.push_back(d);
  }
  return dims;
}

std::optional<int64_t> size_at(const std::optional<TensorType>& input, const Value& dim) {
  if (!input || dim.integer() == nullptr) return std::nullopt;
  const int ndim = input->shape.size();
  if (*dim.integer() < -ndim || *dim.integer() >= ndim) return std::nullopt;
  return input->shape[wrap_dim(*dim.integer(), ndim)];
}

Value kept_dim(const Expr& expr, const Scope& scope) {
  const Value asked = evaluate(expr.args[0], scope);
  const auto& input = scope.call->inputs[0];
  if (!input || !size_at(input, asked)) return {};
  const int64_t dim = wrap_dim(*asked.integer(), input->shape.size());
  const Shape reduced = dims_in(expr, *scope.call);
  if (std::find(reduced.begin(), reduced.end(), dim) != reduced.end()) return {};
  const auto* keepdim = std::get_if<bool>(scope.call->attrs.find("keepdim"));
  if (keepdim != nullptr && *keepdim) return {dim};
  return {dim - std::ranges::count_if(reduced, [&](int64_t other) { return other < dim; })};
}

Value input_property(const Expr& expr, const Scope& scope) {
  const auto& input = scope.call->inputs[expr.input];
  if (!input) return {};
  if (expr.kind == Kind::shape) return tuple_of(input->shape);
  if (expr.kind == Kind::ndim) return {int64_t{input->shape.size()}};
  if (expr.kind == Kind::numel) {
    Value count{int64_t{1}};
    for (const int64_t size : input->shape) count = apply(Operator::multiply, count, {size});
    return count;
  }
  if (expr.kind == Kind::dtype) return {std::string(name_of(input->dtype))};
  const auto size = size_asked(expr, scope);
  if (!size) return {};
  Placement shard = scope.placed != nullptr ? (*scope.placed)[expr.input].back() : Placement();
  const int dim = wrap_dim(*evaluate(expr.args[0], scope).integer(), input->ndim());
  if (shard.dim_in(input->ndim()) != dim) shard = Placement::shard(dim);
  const auto piece = [&](int rank) { return piece_size(*size, shard, scope.ranks, rank, scope.split); };
  if (expr.kind == Kind::even) return Value::of(*size % (int64_t{scope.ranks} * shard.factor()) == 0);
  if (expr.kind == Kind::filled) return Value::of(piece(scope.ranks - 1) > 0);
  Tuple sizes;
  for (int rank = 0; rank < scope.ranks; ++rank) sizes.push_back({piece(rank)});
  return {std::move(sizes)};
}

Value evaluate_broadcasts(const Expr& expr, const Scope& scope) {
  const Value dim = evaluate(expr.args[0], scope);
  if (dim.integer() == nullptr) return {};
  const std::optional<int64_t> size = size_at(scope.call->inputs[expr.input], dim);
  return Value::of(size.value_or(1) == 1);
}

/// `prod` and `count`.
Value evaluate_tally(const Expr& expr, const Scope& scope) {
  const Value items = evaluate(expr.args[0], scope);
  const Value sought = evaluate(expr.args.back(), scope);
  if (items.tuple() == nullptr || !sought.defined()) return {};
  Value total{int64_t{expr.kind == Kind::product ? 1 : 0}};
  for (const Value& each : *items.tuple()) {
    if (expr.kind == Kind::product && !each.number()) return {};
    total = expr.kind == Kind::product ? apply(Operator::multiply, total, each)
                                       : apply(Operator::add, total, apply(Operator::equal, each, sought));
  }
  return total;
}

Value evaluate_item(const Expr& expr, const Scope& scope) {
  const Value position = evaluate(expr.args[1], scope);
  if (expr.args[0].kind != Kind::shape) return item(evaluate(expr.args[0], scope), position);
  const auto size = size_at(scope.call->inputs[expr.args[0].input], position);
  return size ? Value{*size} : Value{};
}

Value evaluate_slice(const Expr& expr, const Scope& scope) {
  std::array<Value, 3> values;
  std::array<const Value*, 3> bounds{};
  for (size_t i = 0; i < bounds.size(); ++i) {
    values[i] = evaluate(expr.args[i + 1], scope);
    if (expr.args[i + 1].kind != Kind::omitted) bounds[i] = &values[i];
  }
  return slice(evaluate(expr.args[0], scope), bounds[0], bounds[1], bounds[2]);
}

Value evaluate_tuple(const Expr& expr, const Scope& scope) {
  Tuple items;
  items.reserve(expr.args.size());
  for (const Expr& arg : expr.args) {
    items.push_back(evaluate(arg, scope));
    if (!items.back().defined()) return {};
  }
  return {std::move(items)};
}

Value evaluate_length(const Expr& expr, const Scope& scope) {
  const Value sequence = evaluate(expr.args[0], scope);
  if (sequence.text() != nullptr) return {static_cast<int64_t>(character_count(*sequence.text()))};
  return sequence.tuple() != nullptr ? Value{int64_t{std::ssize(*sequence.tuple())}} : Value{};
}

Value evaluate_extreme(const Expr& expr, const Scope& scope) {
  const Value all = expr.args.size() == 1 ? evaluate(expr.args[0], scope) : evaluate_tuple(expr, scope);
  if (all.tuple() == nullptr || all.tuple()->empty()) return {};
  const Value* best = &all.tuple()->front();
  for (const Value& other : std::span(*all.tuple()).subspan(1)) {
    const Value beats = apply(expr.kind == Kind::least ? Operator::less : Operator::greater, other, *best);
    if (!beats.defined()) return {};
    if (beats.truthy()) best = &other;
  }
  return *best;
}

bool is_absent(const Expr& expr, const Sketch& call) {
  if (expr.input >= 0) return !call.inputs[expr.input];
  return std::get_if<std::monostate>(call.attrs.find(expr.name)) != nullptr;
}

/// `and` and `or` give the operand that settles them.
Value evaluate_logic(const Expr& expr, const Scope& scope) {
  Value value;
  for (const Expr& arg : expr.args) {
    value = evaluate(arg, scope);
    if (!value.defined() || value.truthy() == (expr.kind == Kind::disjunction)) break;
  }
  return value;
}

Value evaluate_chain(const Expr& expr, const Scope& scope) {
  Value left = evaluate(expr.args[0], scope);
  for (size_t i = 0; i < expr.operators.size(); ++i) {
    Value right = evaluate(expr.args[i + 1], scope);
    Value result = apply(expr.operators[i], left, right);
    if (expr.kind == Kind::comparison && (!result.truthy() || i + 1 == expr.operators.size())) return result;
    left = std::move(expr.kind == Kind::comparison ? right : result);
  }
  return left;
}

}  // namespace

int widest_ndim(const Sketch& call) {
  int ndim = 0;
  for (const auto& input : call.inputs) ndim = std::max(ndim, input ? input->shape.size() : 0);
  return ndim;
}

std::optional<int64_t> size_asked(const Expr& expr, const Scope& scope) {
  return size_at(scope.call->inputs[expr.input], evaluate(expr.args[0], scope));
}

Value evaluate(const Expr& expr, const Scope& scope) {
  switch (expr.kind) {
    case Kind::constant:
    case Kind::omitted:
      return expr.constant;
    case Kind::d:
      return {scope.d};
    case Kind::e:
      return {scope.e};
    case Kind::b:
      return {scope.d - widest_ndim(*scope.call)};
    case Kind::f:
      return {scope.f};
    case Kind::ranks:
      return {int64_t{scope.ranks}};
    case Kind::attr:
      return attr_value(scope.call->attrs.find(expr.name));
    case Kind::dim:
    case Kind::new_dim: {
      const Shape dims = dims_in(expr, *scope.call);
      return dims.size() == 1 ? Value{dims[0]} : Value{};
    }
    case Kind::dims:
      return tuple_of(dims_in(expr, *scope.call));
    case Kind::kept:
      return kept_dim(expr, scope);
    case Kind::absent:
      return Value::of(is_absent(expr, *scope.call));
    case Kind::finite:
      return Value::of(!scope.not_finite[expr.input]);
    case Kind::length:
      return evaluate_length(expr, scope);
    case Kind::product:
    case Kind::count:
      return evaluate_tally(expr, scope);
    case Kind::broadcasts:
      return evaluate_broadcasts(expr, scope);
    case Kind::least:
    case Kind::greatest:
      return evaluate_extreme(expr, scope);
    case Kind::shape:
    case Kind::ndim:
    case Kind::numel:
    case Kind::dtype:
    case Kind::even:
    case Kind::filled:
    case Kind::pieces:
      return input_property(expr, scope);
    case Kind::tuple:
      return evaluate_tuple(expr, scope);
    case Kind::item:
      return evaluate_item(expr, scope);
    case Kind::slice:
      return evaluate_slice(expr, scope);
    case Kind::negation: {
      const Value value = evaluate(expr.args[0], scope);
      return value.defined() ? Value::of(!value.truthy()) : value;
    }
    case Kind::conjunction:
    case Kind::disjunction:
      return evaluate_logic(expr, scope);
    case Kind::arithmetic:
    case Kind::comparison:
      return evaluate_chain(expr, scope);
  }
  return {};
}

}  // namespace spmdcheck::detail
