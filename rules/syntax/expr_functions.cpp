// The functions that an expression may call.
#include <fmt/core.h>

#include <charconv>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/syntax/parser.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;
using Type = Expr::Type;

std::optional<double> number_in(const Value& value) {
  if (value.text() == nullptr) return value.number();
  std::string_view text = *value.text();
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

Expr ExprParser::function(const Token& word) {
  const std::vector<std::pair<std::string, Expr (ExprParser::*)(const Token&)>> functions = {
      {"even", &ExprParser::split_test},
      {"filled", &ExprParser::split_test},
      {"kept", &ExprParser::kept},
      {"finite", &ExprParser::finite},
      {"len", &ExprParser::length},
      {"min", &ExprParser::extreme},
      {"max", &ExprParser::extreme},
      {"float", &ExprParser::real},
      {"prod", &ExprParser::product_of},
      {"pieces", &ExprParser::split_test},
      {"broadcasts", &ExprParser::split_test}};
  std::vector<std::string> names;
  for (const auto& [name, read] : functions) {
    if (name == word.text && tokens_.accept("(")) return (this->*read)(word);
    names.push_back(name);
  }
  tokens_.fail(word.begin, word.end(), unknown_name("function", word.text, names));
}

Expr ExprParser::finite(const Token& word) {
  const int input = input_named(tokens_.expect_name("an input's name"));
  tokens_.expect(")");
  Expr expr = node(Kind::finite, Type::number, word.begin);
  expr.input = input;
  return expr;
}

Expr ExprParser::length(const Token& word) {
  if (op_ != nullptr && input_position(*op_, tokens_.peek().text) >= 0 && tokens_.ahead(1) == ")") {
    // That of a tensor is the size of its first dim.
    const Token tensor = tokens_.take();
    std::vector<Expr> args = {node(Kind::shape, Type::sizes, tensor.begin),
                              node(Kind::constant, Type::number, tensor.begin)};
    args[0].input = input_named(tensor);
    args[1].constant = {int64_t{0}};
    tokens_.expect(")");
    return node(Kind::item, Type::number, word.begin, std::move(args));
  }
  Expr sequence = nested(&ExprParser::parse);
  if (sequence.type == Type::number) tokens_.complain(sequence.begin, sequence.end, "a number has no length");
  tokens_.expect(")");
  return node(Kind::length, Type::number, word.begin, {std::move(sequence)});
}

Expr ExprParser::product_of(const Token& word) {
  Expr items = nested(&ExprParser::parse);
  if (items.type == Type::number || items.type == Type::text)
    tokens_.complain(items.begin, items.end, "prod takes a tuple, as in prod(input.shape[:d])");
  tokens_.expect(")");
  return node(Kind::product, Type::number, word.begin, {std::move(items)});
}

Expr ExprParser::count_in(Expr items) {
  if (items.type == Type::number || items.type == Type::text)
    tokens_.complain(items.begin, items.end, "count is for a tuple, as in input.shape.count(1)");
  tokens_.expect("count");
  tokens_.expect("(");
  Expr sought = nested(&ExprParser::parse);
  tokens_.expect(")");
  const size_t begin = items.begin;
  return node(Kind::count, Type::number, begin, {std::move(items), std::move(sought)});
}

Expr ExprParser::extreme(const Token& word) {
  std::vector<Expr> args;
  do {
    args.push_back(nested(&ExprParser::parse));
  } while (tokens_.accept(",") && !tokens_.at(")"));
  tokens_.expect(")");
  Type type = args[0].type;
  if (args.size() == 1 && (type == Type::number || type == Type::text)) {
    tokens_.complain(word.begin, tokens_.position(),
                     fmt::format("{} takes a tuple, or two values or more", word.text));
  }
  for (const Expr& arg : args) {
    if (!result_type(Operator::less, args[0].type, arg.type)) {
      tokens_.complain(
          arg.begin, arg.end,
          fmt::format("{} cannot compare {} and {}", word.text, describe(args[0].type), describe(arg.type)));
    }
    if (arg.type != type) type = Type::unknown;
  }
  if (args.size() == 1) type = type == Type::sizes ? Type::number : Type::unknown;
  return node(word.text == "min" ? Kind::least : Kind::greatest, type, word.begin, std::move(args));
}

Expr ExprParser::real(const Token& word) {
  Expr argument = nested(&ExprParser::parse);
  tokens_.expect(")");
  Expr expr = node(Kind::constant, Type::number, word.begin);
  if (argument.kind != Kind::constant && may_be_integer(argument)) {
    expr.constant = {1.0};
    Expr product = node(Kind::arithmetic, Type::number, word.begin, {std::move(argument), std::move(expr)});
    product.operators = {Operator::multiply};
    return product;
  }
  const std::optional<double> number = number_in(argument.constant);
  if (!number)
    tokens_.complain(argument.begin, argument.end, R"(float takes a number, or a string such as "-inf")");
  expr.constant = {number.value_or(0)};
  return expr;
}

Expr ExprParser::dim_argument() {
  Expr dim = nested(&ExprParser::parse);
  if (!may_be_integer(dim)) tokens_.complain(dim.begin, dim.end, "a dim must be an integer");
  tokens_.expect(")");
  return dim;
}

Expr ExprParser::kept(const Token& word) {
  Expr expr = node(Kind::kept, Type::number, word.begin, {dim_argument()});
  if (op_ == nullptr) return expr;
  for (const AttrSpec& attr : op_->attrs) {
    if (attr.kind == AttrKind::dims) expr.name = attr.name;
  }
  if (expr.name.empty())
    tokens_.complain(word.begin, word.end(),
                     fmt::format("kept is for reductions, and {} is not one", op_->name));
  return expr;
}

Expr ExprParser::split_test(const Token& word) {
  const int input = input_named(tokens_.expect_name("an input's name"));
  if (!tokens_.accept(",")) tokens_.unexpected(fmt::format("a dim too, as in {}(input, d)", word.text));
  const Kind kind = word.text == "even"     ? Kind::even
                    : word.text == "filled" ? Kind::filled
                    : word.text == "pieces" ? Kind::pieces
                                            : Kind::broadcasts;
  Expr expr = node(kind, kind == Kind::pieces ? Type::sizes : Type::number, word.begin, {dim_argument()});
  expr.input = input;
  return expr;
}

}  // namespace spmdcheck::detail
