#pragma once

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {

/// As in "a number".
std::string_view describe(Expr::Type type);

Expr::Type type_of(AttrKind kind);

/// The type of `a op b`; nothing where Python would raise a TypeError whatever the values.
std::optional<Expr::Type> result_type(Operator op, Expr::Type a, Expr::Type b);

/// Whether `expr` may be an integer: false for a float literal too.
bool may_be_integer(const Expr& expr);

}  // namespace spmdcheck::detail
