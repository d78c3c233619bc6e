#pragma once

#include <memory>
#include <string>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/oracles/call.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/rules/syntax/value.h"

namespace spmdcheck::detail {

/// A guard, or the argument of S. A run of one operator is a single node, so depth comes from nesting alone.
struct Expr {
  enum class Kind : uint8_t {
    constant,
    omitted,  ///< a slice's missing bound
    d,
    e,
    ranks,
    attr,     ///< the attribute `name`
    dim,      ///< the one dim in attribute `name`, made non-negative
    dims,     ///< all the dims in it
    new_dim,  ///< as `dim`, among one more than the first input has
    kept,     ///< where dim args[0] lies once the dims in `name` are reduced
    absent,   ///< whether `input`, or else the attribute `name`, is None
    finite,   ///< whether `input` is promised only finite values
    shape,    ///< this and the next five read `input`
    ndim,
    numel,
    dtype,
    even,
    filled,
    length,  ///< of args[0]
    least,   ///< of the args, or of the items of the only one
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
  /// The inputs for which `finite` is false.
  InputSet not_finite = {};
};

Value evaluate(const Expr& expr, const Scope& scope);

/// The size that `even` or `filled` asks about; nothing if the input or the dim is not there.
std::optional<int64_t> size_asked(const Expr& expr, const Scope& scope);

/// Calls `f` with `expr` and everything under it.
template <class F>
void for_each_node(const Expr& expr, const F& f) {
  f(expr);
  for (const Expr& arg : expr.args) for_each_node(arg, f);
}

}  // namespace spmdcheck::detail
