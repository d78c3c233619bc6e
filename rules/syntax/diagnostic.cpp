#include <fmt/core.h>

#include <algorithm>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

std::string format_problem(const Excerpt& excerpt, const Problem& problem) {
  constexpr size_t kContext = 60;
  const std::string_view text = excerpt.text;
  const size_t begin = std::min(problem.begin, text.size());
  const std::string_view earlier = text.substr(0, begin);
  const size_t line_start = earlier.rfind('\n') + 1;  // npos + 1 is 0
  const size_t line_end = std::min(text.find_first_of("\r\n", begin), text.size());
  const int64_t line = excerpt.line + std::count(earlier.begin(), earlier.end(), '\n');
  const size_t column = (line_start == 0 ? excerpt.column : 1) + character_count(earlier.substr(line_start));

  const auto boundary = [&](size_t at) {
    while (at < line_end && (text[at] & 0xC0) == 0x80) ++at;
    return at;
  };
  const size_t from = begin - line_start > 2 * kContext ? boundary(begin - kContext) : line_start;
  const size_t to = boundary(std::min(line_end, begin + kContext));
  const std::string before = (from > line_start ? "..." : "") + printable(text.substr(from, begin - from));
  const std::string after = printable(text.substr(begin, to - begin)) + (to < line_end ? "..." : "");
  const size_t marked = character_count(text.substr(begin, std::clamp(problem.end, begin, to) - begin));
  return fmt::format("{}:{}:{}: {}\n  {}{}\n  {}^{}", printable(excerpt.file), line, column,
                     printable(problem.message), before, after, std::string(character_count(before), ' '),
                     std::string(std::max<size_t>(marked, 1) - 1, '~'));
}

void throw_all_errors(const std::function<void(const ErrorSink&)>& work) {
  std::vector<std::string> errors;
  work([&](const std::string& error) { errors.push_back(error); });
  if (!errors.empty()) throw InputError(join(errors, "\n"));
}

}  // namespace spmdcheck::detail
