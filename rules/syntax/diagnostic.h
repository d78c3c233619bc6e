#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace spmdcheck::detail {

/// Something wrong with bytes [begin, end) of a text.
struct Problem {
  size_t begin;
  size_t end;
  std::string message;
};

/// A piece of a file, and where it starts.
struct Excerpt {
  std::string_view file;
  int64_t line;
  int64_t column;
  std::string_view text;
};

/// "file:line:column: message", then the line with the bytes underlined.
std::string format_problem(const Excerpt& excerpt, const Problem& problem);

/// Takes each error as it is found, ready to show.
using ErrorSink = std::function<void(const std::string&)>;

}  // namespace spmdcheck::detail
