#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/rules/syntax/diagnostic.h"
#include "spmdcheck/rules/syntax/value.h"

namespace spmdcheck::detail {

struct Token {
  enum class Kind : uint8_t { name, literal, symbol, end };

  Kind kind = Kind::end;
  std::string_view text = {};
  size_t begin = 0;
  Value value = {};

  size_t end() const { return begin + text.size(); }
};

/// Thrown when the rest of a line cannot be read. The cause is already among the problems.
struct SyntaxError : std::exception {};

/// The tokens of one line, up to its comment, and the problems found in it.
class Tokens {
 public:
  /// May throw SyntaxError, as may every call that moves on.
  Tokens(std::string_view line, std::vector<Problem>& problems);

  const Token& peek() const { return next_; }
  bool at(std::string_view text) const { return next_.kind != Token::Kind::literal && next_.text == text; }
  /// The text of the token that comes `count` after the next.
  std::string_view ahead(int count);
  bool at_end() const { return next_.kind == Token::Kind::end; }
  /// Where the last token taken ends.
  size_t position() const { return taken_end_; }

  Token take();
  bool accept(std::string_view text);
  /// Takes `name =`, but not `name ==`.
  bool accept_keyword(std::string_view name);
  void expect(std::string_view text);
  Token expect_name(std::string_view what);
  /// A name with any that follow it after dots, as in `aten.gather.default`, as one token.
  Token expect_path(std::string_view what);

  /// Notes a problem that parsing can go on from.
  void complain(size_t begin, size_t end, std::string message);
  [[noreturn]] void fail(size_t begin, size_t end, std::string message);
  /// Fails with "expected `what`, found ...".
  [[noreturn]] void unexpected(std::string_view what);

 private:
  Token scan(size_t from);
  Token scan_number(size_t begin);
  Token scan_string(size_t begin);

  std::string_view line_;
  std::vector<Problem>& problems_;
  Token next_;
  size_t taken_end_ = 0;
};

}  // namespace spmdcheck::detail
