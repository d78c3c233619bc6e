#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/claims/claims.h"

namespace spmdcheck::detail {
namespace {

class Scanner {
 public:
  Scanner(std::FILE* file, std::string_view name, const ErrorSink& errors,
          const std::function<void(const Excerpt&)>& take)
      : file_(file), name_(name), errors_(errors), take_(take), next_(getc_unlocked(file)) {}

  void read_lines() {
    while (skip_space() != EOF) {
      start();
      while (next_ != EOF && next_ != '\n' && next_ != '\r') text_ += advance();
      hand_over();
    }
  }

  void read_values() {
    if (skip_space() == '[') {
      read_array();
      return;
    }
    while (skip_space() != EOF && read_value()) {
    }
  }

  void finish() {
    if (std::ferror(file_) != 0) complain("the file cannot be read past here");
    if (blank_) errors_(printable(name_) + ":1:1: no claims here");
  }

 private:
  char advance() {
    const int taken = next_;
    next_ = getc_unlocked(file_);
    if (taken == '\n' || (taken == '\r' && next_ != '\n')) {
      ++line_;
      column_ = 1;
    } else if ((taken & 0xC0) != 0x80) {
      ++column_;
    }
    return static_cast<char>(taken);
  }

  int skip_space() {
    while (next_ == ' ' || next_ == '\t' || next_ == '\r' || next_ == '\n') advance();
    return next_;
  }

  void start() {
    text_.clear();
    start_ = {name_, line_, column_, {}};
  }

  void hand_over() {
    blank_ = false;
    start_.text = text_;
    take_(start_);
  }

  void complain(std::string_view message) {
    blank_ = false;
    errors_(fmt::format("{}:{}:{}: {}", printable(name_), line_, column_, message));
  }

  /// Takes text up to the bracket that closes the first. False if there is no telling where the next claim
  /// starts.
  bool read_value() {
    if (next_ != '{' && next_ != '[') {
      complain("not valid JSON here: expected a claim, which starts with '{'");
      return false;
    }
    start();
    int depth = 0;
    bool in_string = false;
    bool escaped = false;
    do {
      const char c = advance();
      text_ += c;
      if (in_string) {
        in_string = (escaped || c != '"') && c != '\n';
        escaped = !escaped && c == '\\';
      } else {
        in_string = c == '"';
        depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
      }
    } while (depth > 0 && depth <= kMaxJsonDepth && next_ != EOF);
    hand_over();
    return depth == 0;
  }

  void read_array() {
    advance();
    for (bool more = skip_space() != ']'; more;) {
      if (!read_value()) return;
      more = skip_space() == ',';
      if (more) advance();
      skip_space();
    }
    if (next_ != ']') {
      complain("not valid JSON: expected ',' or ']' after a claim");
      return;
    }
    advance();
    if (skip_space() != EOF) complain("not valid JSON: more text follows the array of claims");
  }

  std::FILE* file_;
  std::string_view name_;
  const ErrorSink& errors_;
  const std::function<void(const Excerpt&)>& take_;
  int next_;
  int64_t line_ = 1;
  int64_t column_ = 1;
  std::string text_;
  Excerpt start_{};
  bool blank_ = true;
};

}  // namespace

void for_each_claim_text(std::FILE* file, std::string_view name, bool by_line, const ErrorSink& errors,
                         const std::function<void(const Excerpt&)>& take) {
  Scanner scanner(file, name, errors, take);
  if (by_line) {
    scanner.read_lines();
  } else {
    scanner.read_values();
  }
  scanner.finish();
}

}  // namespace spmdcheck::detail
