#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace spmdcheck::detail {

/// A word, a number, a literal in quotes, or one mark of punctuation.
struct CppToken {
  std::string_view text;
  /// As the preprocessor's line markers give them.
  std::string_view file;
  int64_t line;
  bool in_system_header;

  bool is_word() const;
  bool operator==(std::string_view other) const { return text == other; }
};

/// Of C++, before or after preprocessing. Comments are left out, and so are line markers and pragmas.
std::vector<CppToken> cpp_tokens(std::string_view text);

}  // namespace spmdcheck::detail
