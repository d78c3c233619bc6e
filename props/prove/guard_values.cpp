#include "spmdcheck/props/prove/guard_values.h"

#include <fmt/core.h>

#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

std::optional<Value> constant_of(const GuardValue& value) {
  if (value.text) return Value{*value.text};
  if (!value.is_number() || value.number.node() != nullptr) return std::nullopt;
  return value.is_integer() ? Value{value.number.integer()} : Value{value.number.real()};
}

Formula are_equal(const GuardValue& a, const GuardValue& b) {
  if (a.is_number() && b.is_number()) return a.number == b.number;
  if (!a.length || !b.length) return a.text && a.text == b.text;
  Formula all = *a.length == *b.length;
  for (int i = 0; i < std::min(std::ssize(a.items), std::ssize(b.items)); ++i)
    all = all && implies(i < *a.length, are_equal(a.items[i], b.items[i]));
  return all;
}

GuardValue arithmetic(Operator op, const GuardValue& a, const GuardValue& b) {
  const Formula& x = a.number;
  const Formula& y = b.number;
  const Formula is_defined = op < Operator::floor_divide || y != 0;
  if (!a.is_integer() || !b.is_integer()) {
    if (op == Operator::multiply && y.is(1)) return {x + 0.0};
    // Floats round, so all that is known of the result is that the same operands give the same.
    return {unknown(fmt::format("float {}", spelling(op)), Formula::Sort::real, {x + 0.0, y + 0.0}),
            is_defined};
  }
  return {op == Operator::add            ? x + y
          : op == Operator::subtract     ? x - y
          : op == Operator::multiply     ? x * y
          : op == Operator::floor_divide ? quotient(x + 0, y + 0)
                                         : modulo(x + 0, y + 0),
          is_defined};
}

GuardValue concatenated(const GuardValue& front, const Formula& length, const GuardValue& back) {
  if (!front.items.empty() && !back.items.empty() &&
      front.items[0].is_integer() != back.items[0].is_integer())
    throw NoSymbolicForm("its guard joins a tuple of integers to one of other things");
  std::vector<Formula> numbers = front.numbers();
  numbers.resize(front.items.size() + back.items.size());
  for (int i = 0; i < std::ssize(numbers); ++i)
    numbers[i] = pick_from(back.numbers(), i - length, numbers[i]);
  return GuardValue::tuple(length + back.length.value_or(0), numbers);
}

GuardValue apply_to_defined(Operator op, const GuardValue& a, const GuardValue& b) {
  if (const auto x = constant_of(a), y = constant_of(b); x && y) return GuardValue::of(apply(op, *x, *y));
  if (op == Operator::equal || op == Operator::not_equal)
    return {op == Operator::equal ? are_equal(a, b) : !are_equal(a, b)};
  if (op >= Operator::in) {
    Formula any = false;
    for (int i = 0; i < std::ssize(b.items); ++i)
      any = any || (i < b.length.value_or(0) && are_equal(a, b.items[i]));
    return {op == Operator::in ? any : !any, b.length.has_value()};
  }
  if (op == Operator::add && a.length && b.length) return concatenated(a, *a.length, b);
  if (!a.is_number() || !b.is_number())
    throw NoSymbolicForm(fmt::format("its guard applies {} to a tuple or a string", spelling(op)));
  if (op <= Operator::modulo) return arithmetic(op, a, b);
  return {op == Operator::less         ? a.number < b.number
          : op == Operator::less_equal ? a.number <= b.number
          : op == Operator::greater    ? a.number > b.number
                                       : a.number >= b.number};
}

}  // namespace

GuardValue GuardValue::of(const Value& constant) {
  if (constant.integer() != nullptr) return {*constant.integer()};
  if (const auto real = constant.number()) return {*real};
  if (constant.text() != nullptr) return {.text = *constant.text()};
  if (constant.tuple() == nullptr) return undefined();
  GuardValue tuple{.length = std::ssize(*constant.tuple())};
  for (const Value& each : *constant.tuple()) tuple.items.push_back(of(each));
  return tuple;
}

GuardValue GuardValue::tuple(Formula length, const std::vector<Formula>& numbers) {
  GuardValue tuple{.length = std::move(length)};
  for (const Formula& number : numbers) tuple.items.push_back({number});
  return tuple;
}

Formula GuardValue::is_truthy() const {
  if (text) return !text->empty();
  return length ? *length > 0 : number.sort() == Formula::Sort::truth ? number : number != 0;
}

GuardValue GuardValue::only_where(const Formula& condition) const {
  GuardValue result = *this;
  result.is_defined = is_defined && condition;
  return result;
}

std::vector<Formula> GuardValue::numbers() const {
  std::vector<Formula> result;
  for (const GuardValue& each : items) {
    if (!each.is_number() || each.is_integer() != items[0].is_integer())
      throw NoSymbolicForm("its guard takes an unknown item of a tuple of mixed kinds");
    result.push_back(each.number);
  }
  return result;
}

GuardValue apply(Operator op, const GuardValue& a, const GuardValue& b) {
  const Formula is_defined = a.is_defined && b.is_defined;
  return is_defined.is(0) ? GuardValue::undefined() : apply_to_defined(op, a, b).only_where(is_defined);
}

// Small constants are let pass, or else `2 * size` would leave most guards open for the sake of sizes past
// 2^62.
Formula may_round(Operator op, const GuardValue& a, const GuardValue& b, const GuardValue& result) {
  constexpr int64_t kExactAsFloat = int64_t{1} << 53;
  constexpr int64_t kSmallConstant = 1 << 16;
  const auto is_past = [](const Formula& x, int64_t most) { return x > most || x < -most; };
  if (!result.is_number() || result.number.node() == nullptr) return false;
  if (result.is_integer()) {
    const bool is_large = is_past(a.number, kSmallConstant).is(1) || is_past(b.number, kSmallConstant).is(1);
    return is_large && op < Operator::floor_divide ? is_past(result.number, INT64_MAX) : false;
  }
  if (op != Operator::multiply || !b.number.is(1)) return true;
  return a.is_integer() ? is_past(a.number, kExactAsFloat) : false;
}

GuardValue item(const GuardValue& sequence, const GuardValue& position) {
  if (sequence.text) throw NoSymbolicForm("its guard indexes a string");
  if (!sequence.length || !position.is_integer() || sequence.items.empty()) return GuardValue::undefined();
  const Formula at = position.number + choose(position.number < 0, *sequence.length, 0);
  const Formula is_defined = sequence.is_defined && position.is_defined && within(at, 0, *sequence.length);
  if (at.node() != nullptr) return {pick_from(sequence.numbers(), at, sequence.items[0].number), is_defined};
  return within(at, 0, std::ssize(sequence.items)).is(1) ? sequence.items[at.integer()].only_where(is_defined)
                                                         : GuardValue::undefined();
}

GuardValue slice(const GuardValue& sequence, const std::optional<GuardValue>& start,
                 const std::optional<GuardValue>& stop) {
  if (sequence.text) throw NoSymbolicForm("its guard slices a string");
  if (!sequence.length) return GuardValue::undefined();
  Formula is_defined = sequence.is_defined;
  const auto resolved = [&, length = *sequence.length](const std::optional<GuardValue>& bound,
                                                       const Formula& otherwise) {
    if (!bound) return otherwise;
    is_defined = is_defined && bound->is_defined && bound->is_integer();
    return minimum(maximum(floored(bound->number) + choose(bound->number < 0, length, 0), 0), length);
  };
  const Formula first = resolved(start, 0);
  const Formula end = resolved(stop, *sequence.length);
  std::vector<Formula> numbers = sequence.numbers();
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = pick_from(std::span(numbers).subspan(i), first, numbers[i]);
  return GuardValue::tuple(maximum(end - first, 0), numbers).only_where(is_defined);
}

}  // namespace spmdcheck::detail
