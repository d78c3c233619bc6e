#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace spmdcheck::detail {

struct Value;
using Tuple = std::vector<Value>;

/// A Python value; a bool is the integer 0 or 1. The default is undefined: what is left where Python would
/// raise.
struct Value {
  std::variant<std::monostate, int64_t, double, std::string, Tuple> data;

  static Value of(bool truth) { return {int64_t{truth ? 1 : 0}}; }

  bool defined() const { return data.index() != 0; }
  const int64_t* integer() const { return std::get_if<int64_t>(&data); }
  const std::string* text() const { return std::get_if<std::string>(&data); }
  const Tuple* tuple() const { return std::get_if<Tuple>(&data); }
  std::optional<double> number() const {
    if (const auto* real = std::get_if<double>(&data)) return *real;
    return integer() != nullptr ? std::optional(static_cast<double>(*integer())) : std::nullopt;
  }
  /// False when undefined.
  bool truthy() const;
};

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  floor_divide,
  modulo,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

std::string_view spelling(Operator op);

/// Python's meaning, except that integers past 64 bits go on as floats.
Value apply(Operator op, const Value& a, const Value& b);

Value item(const Value& sequence, const Value& position);
/// A null bound is one that was left out.
Value slice(const Value& sequence, const Value* start, const Value* stop, const Value* step);

}  // namespace spmdcheck::detail
