#include "spmdcheck/rules/syntax/parser.h"

namespace spmdcheck::detail {
namespace {

using Type = Expr::Type;

Type plain(Type type) { return type == Type::sizes ? Type::tuple : type; }

}  // namespace

std::string_view describe(Type type) {
  if (type == Type::unknown) return "a value";
  return type == Type::number ? "a number" : type == Type::text ? "a string" : "a tuple";
}

Type type_of(const AttrSpec& attr) {
  if (attr.kind == AttrKind::integers && attr.length != 1)
    return attr.length == 0 ? Type::unknown : Type::sizes;
  if (attr.kind == AttrKind::output_shape || attr.kind == AttrKind::permutation) return Type::sizes;
  return attr.kind == AttrKind::text ? Type::text : Type::number;
}

std::optional<Type> result_type(Operator op, Type a, Type b) {
  const auto when = [](bool valid, Type type) { return valid ? std::optional(type) : std::nullopt; };
  if (op == Operator::equal || op == Operator::not_equal) return Type::number;
  if (op == Operator::in || op == Operator::not_in) {
    return when(b != Type::number && (b != Type::text || a == Type::text || a == Type::unknown),
                Type::number);
  }
  if (a == Type::unknown || b == Type::unknown) return op > Operator::modulo ? Type::number : Type::unknown;
  if (op > Operator::modulo) return when(plain(a) == plain(b), Type::number);
  if (op == Operator::add) return when(plain(a) == plain(b), a == b ? a : Type::tuple);
  if (op == Operator::multiply)
    return when(a == Type::number || b == Type::number, a == Type::number ? b : a);
  return when(a == Type::number && b == Type::number, Type::number);
}

bool may_be_integer(const Expr& expr) {
  return (expr.type == Type::number || expr.type == Type::unknown) &&
         !std::holds_alternative<double>(expr.constant.data);
}

}  // namespace spmdcheck::detail
