#include <set>

#include "spmdcheck/kernels/backend/platform.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {

std::vector<std::string> lines_in(std::string_view message) {
  std::set<std::string> lines;
  for (size_t at = 0; (at = message.find(kLineBegins, at)) != std::string::npos; ++at)
    lines.emplace(message.substr(at + 1, message.find(kLineEnds, at) - at - 1));
  return {lines.begin(), lines.end()};
}

std::string readable(std::string message) {
  std::erase_if(message, [](char c) { return c == kLineBegins || c == kLineEnds; });
  return message;
}

}  // namespace spmdcheck::detail
