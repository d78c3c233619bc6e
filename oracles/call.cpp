#include "spmdcheck/oracles/call.h"

#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck {

std::string to_string(const AttrValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* text = std::get_if<std::string>(&value)) return detail::json_string(*text);
  if (const auto* list = std::get_if<Shape>(&value)) return to_string(*list);
  return "None";
}

void Attrs::set(std::string_view name, AttrValue value) {
  for (Entry& entry : entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_.emplace_back(name, std::move(value));
}

void Attrs::throw_missing(std::string_view name) {
  throw std::logic_error(fmt::format("there is no attribute '{}' of the type asked for", name));
}

void throw_absent_input(size_t i) { throw std::logic_error(fmt::format("input {} is absent", i)); }

}  // namespace spmdcheck
