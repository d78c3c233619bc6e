#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <limits>

#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kLongestSequence = 4096;

Value real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return {a + b};
  if (op == Operator::subtract) return {a - b};
  if (op == Operator::multiply) return {a * b};
  if (b == 0) return {};
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return {op == Operator::modulo ? rest : std::round((a - rest) / b)};
}

Value integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflow = false;
  if (op == Operator::add) {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::subtract) {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::multiply) {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (b == 0 || (b == -1 && a == std::numeric_limits<int64_t>::min())) {
    overflow = true;
  } else {
    const bool round_down = a % b != 0 && (a < 0) != (b < 0);
    result = op == Operator::modulo ? a % b + (round_down ? b : 0) : a / b - (round_down ? 1 : 0);
  }
  return overflow ? real_arithmetic(op, static_cast<double>(a), static_cast<double>(b)) : Value{result};
}

/// Calls `f` with the string or tuple in `value`.
template <class F>
Value with_sequence(const Value& value, const F& f) {
  if (value.text() != nullptr) return f(*value.text());
  return value.tuple() != nullptr ? f(*value.tuple()) : Value{};
}

/// The items and characters in a value, at every depth.
int64_t weight(const Value& value) {
  if (value.text() != nullptr) return 1 + std::ssize(*value.text());
  int64_t total = 1;
  if (value.tuple() != nullptr) {
    for (const Value& part : *value.tuple()) total += weight(part);
  }
  return total;
}

Value sequence_arithmetic(Operator op, const Value& a, const Value& b) {
  if (op == Operator::multiply && a.integer() != nullptr) return sequence_arithmetic(op, b, a);
  return with_sequence(a, [&]<class Sequence>(const Sequence& left) -> Value {
    Sequence result;
    if (const auto* right = std::get_if<Sequence>(&b.data); op == Operator::add && right != nullptr) {
      if (weight(a) + weight(b) > kLongestSequence) return {};
      result = left;
      result.insert(result.end(), right->begin(), right->end());
    } else if (op == Operator::multiply && b.integer() != nullptr) {
      if (*b.integer() > kLongestSequence / weight(a)) return {};
      for (int64_t i = 0; i < *b.integer(); ++i) result.insert(result.end(), left.begin(), left.end());
    } else {
      return {};
    }
    return {std::move(result)};
  });
}

/// Nothing where the two have no order, which also makes them unequal.
std::optional<std::partial_ordering> order(const Value& a, const Value& b) {
  if (a.integer() != nullptr && b.integer() != nullptr) return *a.integer() <=> *b.integer();
  if (const auto x = a.number(), y = b.number(); x && y) {
    // A long double holds every 64-bit integer, so a mixed comparison is exact.
    const auto wide = [](const Value& v, double real) -> long double {
      return v.integer() != nullptr ? static_cast<long double>(*v.integer()) : real;
    };
    return wide(a, *x) <=> wide(b, *y);
  }
  if (a.text() != nullptr && b.text() != nullptr) return *a.text() <=> *b.text();
  if (a.tuple() == nullptr || b.tuple() == nullptr) return std::nullopt;
  for (size_t i = 0; i < std::min(a.tuple()->size(), b.tuple()->size()); ++i) {
    const auto first = order((*a.tuple())[i], (*b.tuple())[i]);
    if (first != std::partial_ordering::equivalent) return first;
  }
  return a.tuple()->size() <=> b.tuple()->size();
}

bool equal(const Value& a, const Value& b) { return order(a, b) == std::partial_ordering::equivalent; }

Value contains(const Value& whole, const Value& part, bool wanted) {
  if (const Tuple* items = whole.tuple()) {
    return Value::of(std::ranges::any_of(*items, [&](const Value& v) { return equal(v, part); }) == wanted);
  }
  if (whole.text() == nullptr || part.text() == nullptr) return {};
  return Value::of((whole.text()->find(*part.text()) != std::string::npos) == wanted);
}

}  // namespace

bool Value::truthy() const {
  if (text() != nullptr) return !text()->empty();
  if (tuple() != nullptr) return !tuple()->empty();
  return number().value_or(0) != 0;
}

std::string_view spelling(Operator op) {
  constexpr std::array<std::string_view, 13> kSpellings = {
      "+", "-", "*", "//", "%", "==", "!=", "<", "<=", ">", ">=", "in", "not in"};
  return kSpellings[static_cast<size_t>(op)];
}

Value apply(Operator op, const Value& a, const Value& b) {
  if (!a.defined() || !b.defined()) return {};
  if (op <= Operator::modulo) {
    if (a.integer() != nullptr && b.integer() != nullptr)
      return integer_arithmetic(op, *a.integer(), *b.integer());
    if (const auto x = a.number(), y = b.number(); x && y) return real_arithmetic(op, *x, *y);
    return sequence_arithmetic(op, a, b);
  }
  if (op == Operator::equal || op == Operator::not_equal)
    return Value::of(equal(a, b) == (op == Operator::equal));
  if (op == Operator::in || op == Operator::not_in) return contains(b, a, op == Operator::in);
  const auto sign = order(a, b);
  if (!sign) return {};
  if (op == Operator::less || op == Operator::greater) {
    return Value::of(op == Operator::less ? std::is_lt(*sign) : std::is_gt(*sign));
  }
  return Value::of(op == Operator::less_equal ? std::is_lteq(*sign) : std::is_gteq(*sign));
}

Value item(const Value& sequence, const Value& position) {
  if (position.integer() == nullptr) return {};
  return with_sequence(sequence, [&]<class Sequence>(const Sequence& items) -> Value {
    const int64_t at = *position.integer() + (*position.integer() < 0 ? std::ssize(items) : 0);
    if (at < 0 || at >= std::ssize(items)) return {};
    if constexpr (std::is_same_v<Sequence, Tuple>) {
      return items[at];
    } else {
      return {items.substr(at, 1)};
    }
  });
}

Value slice(const Value& sequence, const Value* start, const Value* stop, const Value* step) {
  for (const Value* bound : {start, stop, step}) {
    if (bound != nullptr && bound->integer() == nullptr) return {};
  }
  if (step != nullptr && *step->integer() == 0) return {};
  return with_sequence(sequence, [&]<class Sequence>(const Sequence& items) -> Value {
    const int64_t size = std::ssize(items);
    const int64_t stride = step != nullptr ? std::clamp(*step->integer(), -size - 1, size + 1) : 1;
    const int64_t first = stride > 0 ? 0 : -1;
    const int64_t last = first + size;
    const auto resolve = [&](const Value* bound, int64_t fallback) {
      if (bound == nullptr) return fallback;
      return std::clamp(*bound->integer() + (*bound->integer() < 0 ? size : 0), first, last);
    };
    const int64_t end = resolve(stop, stride > 0 ? last : first);
    Sequence result;
    for (int64_t at = resolve(start, stride > 0 ? first : last); stride > 0 ? at < end : at > end;
         at += stride) {
      result.push_back(items[at]);
    }
    return {std::move(result)};
  });
}

}  // namespace spmdcheck::detail
