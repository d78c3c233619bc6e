#include <algorithm>

#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         (c & 0x80) != 0;
}

size_t end_of(std::string_view text, std::string_view ending, size_t from) {
  const size_t at = text.find(ending, from);
  return at == std::string_view::npos ? text.size() : at + ending.size();
}

size_t quoted_length(std::string_view text) {
  size_t at = 1;
  while (at < text.size() && text[at] != text[0] && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return quoted_length(text);
  if (!is_word_character(text[0])) return 1;
  const bool is_number = is_digit(text[0]);
  size_t at = 1;
  while (at < text.size() &&
         (is_word_character(text[at]) || (is_number && (text[at] == '.' || text[at] == '\''))))
    ++at;
  if (at > 3 || text[at - 1] != 'R' || !text.substr(at).starts_with('"')) return at;
  const size_t open = end_of(text, "(", at);
  return end_of(text, ")" + std::string(text.substr(at + 1, open - at - 2)) + "\"", open);
}

}  // namespace

bool CppToken::is_word() const { return is_word_character(text[0]) && !is_digit(text[0]); }

std::vector<CppToken> cpp_tokens(std::string_view text) {
  std::vector<CppToken> tokens;
  CppToken where{{}, 1};
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    if (text.starts_with("//") || text.starts_with("#pragma")) {
      length = end_of(text, "\n", 0);
    } else if (text.starts_with("/*")) {
      length = end_of(text, "*/", 2);
    } else {
      length = token_length(text);
      where.text = text.substr(0, length);
      if (static_cast<unsigned char>(text[0]) > ' ') tokens.push_back(where);
    }
    where.line += std::count(text.begin(), text.begin() + length, '\n');
  }
  return tokens;
}

}  // namespace spmdcheck::detail
