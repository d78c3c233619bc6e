#pragma once

#include <algorithm>
#include <string>

#include "spmdcheck/kernels/ptx/syntax/syntax.h"

namespace spmdcheck::ptx {

/// Reads PTX a token at a time: a word with its dots, a number, a text in quotes, or one mark.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { advance(); }

  /// Empty at the end.
  std::string_view peek() const { return token_; }
  bool at_number() const { return !token_.empty() && is_digit(token_[0]); }
  bool at_name() const { return !token_.empty() && is_word(token_[0]) && !at_number() && token_[0] != '.'; }
  bool at_directive() const { return token_.starts_with('.'); }

  std::string_view take() {
    if (token_.empty()) refuse("more");
    const std::string_view token = token_;
    advance();
    return token;
  }
  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) refuse("'" + std::string(token) + "'");
  }
  std::string_view take_name() {
    if (!at_name()) refuse("a name");
    return take();
  }

  [[noreturn]] void refuse(const std::string& expected) const {
    constexpr size_t kMostShown = 40;
    reject("expected " + expected + ", not " +
           (token_.empty() ? "the end" : "'" + std::string(token_.substr(0, kMostShown)) + "'"));
  }
  [[noreturn]] void reject(const std::string& cause) const {
    const auto line = std::count(text_.begin(), text_.begin() + static_cast<ptrdiff_t>(end_), '\n') + 1;
    throw SyntaxError("line " + std::to_string(line) + " of the PTX: " + cause);
  }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_word(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
           c == '%' || c == '.';
  }
  char at(size_t i) const { return i < text_.size() ? text_[i] : '\0'; }
  size_t past(std::string_view ending, size_t from) const {
    const size_t found = text_.find(ending, from);
    return found == std::string_view::npos ? text_.size() : found + ending.size();
  }

  size_t past_word(size_t begin) const {
    for (size_t i = begin + 1;; ++i) {
      const bool is_exponent = is_digit(at(begin)) && (at(i) == '-' || at(i) == '+') &&
                               (at(i - 1) | 32) == 'e' &&
                               (is_digit(at(begin + 1)) || at(begin + 1) <= '.' || i == begin + 2);
      if (at(i) == ':' && at(i + 1) == ':') {
        ++i;
      } else if ((!is_word(at(i)) && !is_exponent) || at(i) == '%' || (at(begin) == '.' && at(i) == '.')) {
        return i;
      }
    }
  }

  void advance() {
    size_t begin = end_;
    while (begin < text_.size()) {
      if (static_cast<unsigned char>(text_[begin]) <= ' ') {
        ++begin;
      } else if (text_[begin] == '/' && (at(begin + 1) == '/' || at(begin + 1) == '*')) {
        begin = past(at(begin + 1) == '/' ? "\n" : "*/", begin + 2);
      } else {
        break;
      }
    }
    end_ = begin + 1;
    if (is_word(at(begin))) end_ = past_word(begin);
    if (at(begin) == '"') {
      while (end_ < text_.size() && text_[end_] != '"') end_ += text_[end_] == '\\' ? 2 : 1;
      ++end_;
    }
    end_ = std::min(end_, text_.size());
    token_ = text_.substr(begin, end_ - begin);
  }

  std::string_view text_;
  std::string_view token_;
  size_t end_ = 0;
};

}  // namespace spmdcheck::ptx
