#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/core/error.h"

namespace spmdcheck::detail {

template <class Range, class F>
std::string join(const Range& items, std::string_view separator, const F& show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += show(item);
    first = false;
  }
  return text;
}

std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

/// What `name_of` gives for each of `items`.
template <class Range>
std::vector<std::string> names_of(const Range& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.emplace_back(name_of(item));
  return names;
}

/// A finite number to six digits, or in full if it is whole.
std::string short_number(double value);

using Row = std::vector<std::string>;
/// Indented lines, with the cells in columns.
std::string aligned(const std::vector<Row>& rows, size_t first_gap = 1);

/// "1 dim", "2 dims".
std::string counted(int64_t count, std::string_view noun);

/// Edits from one word to the other. Swapping two neighbours is one edit.
size_t edit_distance(std::string_view a, std::string_view b);

/// "; did you mean 'x'?" for the nearest of `known`, or nothing if none is near.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& known);

/// "unknown dtype 'x'; did you mean 'y'? Expected one of: a, b".
std::string unknown_name(std::string_view what, std::string_view name, const std::vector<std::string>& known);

/// The one of `all` that has this name.
template <class Error = InputError, class Range>
auto named(const Range& all, std::string_view what, std::string_view name) {
  for (const auto each : all) {
    if (name_of(each) == name) return each;
  }
  throw Error(unknown_name(what, name, names_of(all)));
}

/// The length of the well-formed UTF-8 character that starts `text`, or 0.
size_t character_length(std::string_view text);
/// The number of characters, where a stray byte counts as one.
size_t character_count(std::string_view text);

/// Valid UTF-8 on one line: a tab becomes a space, and other control characters and stray bytes become
/// U+FFFD.
std::string printable(std::string_view text);

/// A user's word for a message: in quotes, printable, and cut if long.
std::string in_quotes(std::string_view text);

/// A hash that, unlike std::hash, is the same in every build.
uint64_t fingerprint(std::string_view text);

/// One word for a POSIX shell, in quotes if it needs them.
std::string shell_word(std::string_view text);

/// A path as one word of a command, which takes it for no flag.
std::string path_word(const std::string& path);

/// A JSON string. Stray bytes become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace spmdcheck::detail
