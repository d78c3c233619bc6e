#pragma once

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/rules/syntax/expr.h"
#include "spmdcheck/rules/syntax/tokens.h"

namespace spmdcheck::detail {

/// Reads Python expressions by recursive descent, resolving names and checking types as it goes.
class ExprParser {
 public:
  static constexpr int kMaxDepth = 64;

  /// With no op, names are left unresolved, so that a line with an unknown op still has its syntax checked.
  ExprParser(Tokens& tokens, std::string_view source, const Op* op)
      : tokens_(tokens), source_(std::make_shared<std::string>(source)), op_(op) {}

  Expr parse();

 private:
  using Level = Expr (ExprParser::*)();

  Expr nested(Level level);
  Expr logic(Expr::Kind kind, std::string_view word, Level operand);
  Expr chain(Expr::Kind kind, Operator first, Operator last, Level operand);
  Expr conjunction();
  Expr negation();
  Expr comparison();
  Expr sum();
  Expr product();
  Expr signed_term();
  Expr postfix();
  Expr subscript(Expr sequence);
  Expr atom();
  Expr tuple(size_t begin, std::string_view close);
  Expr name(const Token& word);
  Expr property(const Token& word);
  /// `x is None`, or one of its other spellings.
  Expr none_test();

  // expr_functions.cpp
  Expr function(const Token& word);
  Expr finite(const Token& word);
  Expr length(const Token& word);
  Expr extreme(const Token& word);
  Expr real(const Token& word);
  Expr split_test(const Token& word);
  Expr kept(const Token& word);
  /// A function's last argument, and the bracket after it.
  Expr dim_argument();

  std::optional<Operator> accept_operator(Operator first, Operator last);
  int input_named(const Token& word);
  /// A node that runs from `begin` to the last token taken.
  Expr node(Expr::Kind kind, Expr::Type type, size_t begin, std::vector<Expr> args = {});
  void check_depth(int depth);

  Tokens& tokens_;
  std::shared_ptr<const std::string> source_;
  const Op* op_;
  int depth_ = 0;
  int nodes_ = 0;
};

}  // namespace spmdcheck::detail
