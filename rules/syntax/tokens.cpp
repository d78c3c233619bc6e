#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/syntax/parser.h"

namespace spmdcheck::detail {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

/// The length of the space that starts `text`, or 0. Text pasted from a page brings wide and no-break spaces.
size_t space_length(std::string_view text) {
  const std::string_view c = text.substr(0, character_length(text));
  const bool space = (c.size() == 1 && std::string_view(" \t\f\v\r\n").find(c) != std::string_view::npos) ||
                     c == "\u00A0" || (c >= "\u2000" && c <= "\u200B") || c == "\u202F" || c == "\u3000" ||
                     c == "\uFEFF";
  return space ? c.size() : 0;
}

std::string_view advice_for(std::string_view symbol) {
  if (symbol == "/") return "; use // to divide";
  if (symbol == "**") return "; there is no power operator";
  if (symbol == "=") return "; use == to compare";
  if (symbol == "&&" || symbol == "&") return "; use 'and'";
  if (symbol == "||" || symbol == "|") return "; use 'or'";
  if (symbol == "!") return "; use 'not'";
  if (symbol >= "\u2018" && symbol <= "\u201F") return "; use straight quotes";
  return "";
}

template <class T, class... Base>
bool parse_all(const std::string& digits, T& value, Base... base) {
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, value, base...);
  return result.ec == std::errc() && result.ptr == end;
}

}  // namespace

Tokens::Tokens(std::string_view line, std::vector<Problem>& problems) : line_(line), problems_(problems) {
  next_ = scan(0);
}

Token Tokens::take() {
  Token taken = std::move(next_);
  taken_end_ = taken.end();
  next_ = scan(taken_end_);
  return taken;
}

std::string_view Tokens::ahead(int count) {
  Token token = next_;
  for (int i = 0; i < count; ++i) token = scan(token.end());
  return token.text;
}

bool Tokens::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

bool Tokens::accept_keyword(std::string_view name) {
  return at(name) && ahead(1) == "=" && accept(name) && accept("=");
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) unexpected(in_quotes(text));
}

Token Tokens::expect_name(std::string_view what) {
  if (next_.kind != Token::Kind::name) unexpected(what);
  return take();
}

Token Tokens::expect_path(std::string_view what) {
  Token path = expect_name(what);
  while (accept(".") || (ahead(1) == ":" && accept(":") && accept(":"))) expect_name("a name");
  path.text = line_.substr(path.begin, position() - path.begin);
  return path;
}

void Tokens::complain(size_t begin, size_t end, std::string message) {
  constexpr size_t kMostOnALine = 20;
  problems_.push_back({begin, end, std::move(message)});
  if (problems_.size() >= kMostOnALine) throw SyntaxError();
}

void Tokens::fail(size_t begin, size_t end, std::string message) {
  complain(begin, end, std::move(message));
  throw SyntaxError();
}

void Tokens::unexpected(std::string_view what) {
  const std::string found = at_end() ? "the end of the line" : in_quotes(next_.text);
  fail(next_.begin, next_.end(), fmt::format("expected {}, found {}{}", what, found, advice_for(next_.text)));
}

Token Tokens::scan(size_t from) {
  size_t begin = from;
  while (begin < line_.size() && space_length(line_.substr(begin)) > 0)
    begin += space_length(line_.substr(begin));
  const std::string_view rest = line_.substr(begin);
  if (rest.empty() || rest[0] == '#') return {.begin = from};
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1])))
    return scan_number(begin);
  if (rest[0] == '"' || rest[0] == '\'') return scan_string(begin);
  if (is_word(rest[0])) {
    return {Token::Kind::name, {rest.begin(), std::find_if_not(rest.begin(), rest.end(), is_word)}, begin};
  }
  constexpr std::array<std::string_view, 9> kPairs = {"->", "==", "!=", "<=", ">=", "//", "**", "&&", "||"};
  const bool pair = std::find(kPairs.begin(), kPairs.end(), rest.substr(0, 2)) != kPairs.end();
  return {Token::Kind::symbol, rest.substr(0, pair ? 2 : std::max<size_t>(character_length(rest), 1)), begin};
}

Token Tokens::scan_number(size_t begin) {
  const char prefix =
      line_[begin] == '0' && begin + 1 < line_.size() ? static_cast<char>(line_[begin + 1] | 0x20) : '0';
  const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
  std::string digits;
  size_t end = begin + (base == 10 ? 0 : 2);
  for (; end < line_.size(); ++end) {
    const char c = line_[end];
    const bool exponent_sign = base == 10 && (c == '+' || c == '-') && (digits.back() | 0x20) == 'e';
    if (!is_word(c) && c != '.' && !exponent_sign) break;
    if (c != '_') digits += c;
  }
  Token token{Token::Kind::literal, line_.substr(begin, end - begin), begin};
  if (base == 10 && digits.find_first_of(".eE") != std::string::npos) {
    if (double real = 0; parse_all(digits, real)) token.value = {real};
  } else if (int64_t integer = 0; parse_all(digits, integer, base)) {
    token.value = {integer};
  }
  if (!token.value.defined())
    fail(begin, end, in_quotes(token.text) + " is not a number that fits in 64 bits");
  return token;
}

Token Tokens::scan_string(size_t begin) {
  std::string text;
  size_t end = begin + 1;
  for (; end < line_.size() && line_[end] != line_[begin]; ++end) {
    const bool escape = line_[end] == '\\' && end + 1 < line_.size() &&
                        std::string_view("\\\"'").find(line_[end + 1]) != std::string_view::npos;
    end += escape ? 1 : 0;
    text += line_[end];
  }
  if (end == line_.size()) fail(begin, end, "this string has no closing quote");
  return {Token::Kind::literal, line_.substr(begin, end + 1 - begin), begin, {std::move(text)}};
}

}  // namespace spmdcheck::detail
