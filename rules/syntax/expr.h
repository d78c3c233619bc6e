// Expressions, and their values on a case.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/oracles/call.h"
#include "spmdcheck/oracles/op.h"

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

/// A guard, or the argument of S. A run of one operator is a single node, so depth comes from nesting alone.
struct Expr {
  enum class Kind : uint8_t {
    constant,
    omitted,  ///< a slice's missing bound
    d,
    e,
    b,  ///< `d`, counted from the end
    f,
    ranks,
    attr,     ///< the attribute `name`
    dim,      ///< the one dim in attribute `name`, made non-negative
    dims,     ///< all the dims in it
    new_dim,  ///< as `dim`, among one more than the first input has
    kept,     ///< where dim args[0] lies once the dims in `name` are reduced
    absent,   ///< whether `input`, or else the attribute `name`, is None
    finite,   ///< whether `input` is promised only finite values
    shape,    ///< this and the next seven read `input`
    ndim,
    numel,
    dtype,
    even,
    filled,
    pieces,
    broadcasts,
    length,   ///< of args[0]
    product,  ///< of its items
    count,    ///< of those that equal args[1]
    least,    ///< of the args, or of the items of the only one
    greatest,
    tuple,
    item,   ///< args[0][args[1]]
    slice,  ///< args[0][args[1]:args[2]:args[3]]
    negation,
    conjunction,
    disjunction,
    arithmetic,  ///< args joined from the left by `operators`
    comparison,  ///< args chained by `operators`
  };
  /// What is known of the value before there is a case.
  enum class Type : uint8_t { unknown, number, text, tuple, sizes };

  Kind kind = Kind::constant;
  Type type = Type::unknown;
  Value constant = {};
  int input = -1;
  std::string name = {};
  std::vector<Expr> args = {};
  std::vector<Operator> operators = {};
  /// Unique within a rule, and the same however the rule is spaced.
  int id = 0;
  /// Where it is written.
  std::shared_ptr<const std::string> source = {};
  size_t begin = 0;
  size_t end = 0;
  bool in_parentheses = false;

  std::string text() const { return source->substr(begin, end - begin); }
};

using InputSet = std::bitset<kMaxInputs>;

/// What the names in an expression stand for, on one mesh axis.
struct Scope {
  const Sketch* call;
  int ranks;
  Split split;
  int64_t d;
  int64_t e;
  int64_t f = 2;
  /// The inputs' placements, with this axis last. Without them, shards count as plain.
  const std::vector<Placements>* placed = nullptr;
  /// The inputs for which `finite` is false.
  InputSet not_finite = {};
};

/// The number of dims that `d` ranges over.
int widest_ndim(const Sketch& call);

Value evaluate(const Expr& expr, const Scope& scope);

/// The size that `even`, `filled` or `pieces` asks about; nothing if the input or the dim is not there.
std::optional<int64_t> size_asked(const Expr& expr, const Scope& scope);

/// Calls `f` with `expr` and everything under it.
template <class F>
void for_each_node(const Expr& expr, const F& f) {
  f(expr);
  for (const Expr& arg : expr.args) for_each_node(arg, f);
}

/// A seed that singles out one way for a guard to be true: one side of each `or`, one item of each `in`, and
/// at times the very edge of an inequality. Aiming gives a narrow corner as many cases as a wide one.
using Aim = uint64_t;
inline constexpr Aim kAnyWay = 0;

/// How far the case is from making `guard` true in the way aimed at: 0 when it does, and up to 1 for each
/// comparison that is off, less the nearer it is. A guide for search; only `evaluate` says if a guard is
/// true.
double distance(const Expr& guard, const Scope& scope, Aim aim);

/// The same for the tests that `expr` uses as numbers, as in `d + (ranks == 7)`: each is aimed at one
/// outcome.
double distance_of_buried_tests(const Expr& expr, const Scope& scope, Aim aim);

/// Maps a gap in [0, inf) to [0, 1), keeping order.
inline double squashed(double gap) { return gap < 1e12 ? gap / (gap + 1) : 1; }

}  // namespace spmdcheck::detail
