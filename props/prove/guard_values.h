// Python's operations on values that may be unknown.
#pragma once

#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// A number, a string that is known, or a tuple that has the first `length` of its items.
struct GuardValue {
  Formula number = {};
  Formula is_defined = true;
  std::optional<std::string> text = {};
  std::optional<Formula> length = {};
  std::vector<GuardValue> items = {};

  static GuardValue undefined() { return {.is_defined = false}; }
  static GuardValue of(const Value& constant);
  static GuardValue tuple(Formula length, const std::vector<Formula>& numbers);

  bool is_number() const { return !text && !length; }
  bool is_integer() const { return is_number() && number.sort() != Formula::Sort::real; }
  Formula is_truthy() const;
  GuardValue only_where(const Formula& condition) const;
  /// Of a tuple. Throws NoSymbolicForm unless all are numbers.
  std::vector<Formula> numbers() const;
};

// As those of `Value`. They throw NoSymbolicForm for what they cannot state.

GuardValue apply(Operator op, const GuardValue& a, const GuardValue& b);
GuardValue item(const GuardValue& sequence, const GuardValue& position);
GuardValue slice(const GuardValue& sequence, const std::optional<GuardValue>& start,
                 const std::optional<GuardValue>& stop);

/// Where arithmetic that gave `result` may, in a `Value`, have overflowed or rounded.
Formula may_round(Operator op, const GuardValue& a, const GuardValue& b, const GuardValue& result);

}  // namespace spmdcheck::detail
