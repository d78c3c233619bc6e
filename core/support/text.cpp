#include "spmdcheck/core/support/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "spmdcheck/core/rng.h"

namespace spmdcheck::detail {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr size_t kLongestWord = 60;

/// Calls `f` with each character, or with U+FFFD for each stray byte.
template <class F>
void for_each_character(std::string_view text, const F& f) {
  while (!text.empty()) {
    const size_t length = character_length(text);
    f(length == 0 ? kReplacement : text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
}

}  // namespace

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  return join(items, separator, [](const std::string& item) { return item; });
}

std::string short_number(double value) {
  value += 0.0;  // -0 becomes 0.
  return value == std::floor(value) ? fmt::format("{}", value) : fmt::format("{:.6g}", value);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  if (byte(0) < 0xC2 || byte(0) > 0xF4) return 0;
  const size_t length = byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = byte(0) & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return overlong || surrogate || code > 0x10FFFF ? 0 : length;
}

size_t character_count(std::string_view text) {
  size_t count = 0;
  for_each_character(text, [&](std::string_view) { ++count; });
  return count;
}

std::string printable(std::string_view text) {
  std::string clean;
  for_each_character(text, [&](std::string_view c) {
    const bool control =
        c < " " || (c >= "\x7F" && c < "\xC2\xA0") || c == "\xEF\xBF\xBE" || c == "\xEF\xBF\xBF";
    clean += c == "\t" ? " " : control ? kReplacement : c;
  });
  return clean;
}

std::string in_quotes(std::string_view text) {
  return "'" + printable(text.substr(0, kLongestWord)) + (text.size() > kLongestWord ? "...'" : "'");
}

uint64_t fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return Rng(hash).next();
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '/' || c == '-' || c == '_';
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string word = "'";
  for (char c : printable(text)) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string aligned(const std::vector<Row>& rows, size_t first_gap) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += "  ";
    for (size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:{}}", row[i], widths[i] + (i == 0 ? first_gap : 3));
    text += row.back() + "\n";
  }
  return text;
}

std::string path_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

}  // namespace spmdcheck::detail
