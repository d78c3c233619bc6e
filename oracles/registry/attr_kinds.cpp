#include "spmdcheck/oracles/registry/registry.h"

namespace spmdcheck::detail {

bool is_of_kind(const AttrValue& value, AttrKind kind) {
  switch (kind) {
    case AttrKind::boolean:
      return std::holds_alternative<bool>(value);
    case AttrKind::real:
      return std::holds_alternative<double>(value);
    case AttrKind::optional_real:
      return std::holds_alternative<double>(value) || std::holds_alternative<std::monostate>(value);
    case AttrKind::text:
      return std::holds_alternative<std::string>(value);
    case AttrKind::output_shape:
    case AttrKind::permutation:
      return std::holds_alternative<Shape>(value);
    case AttrKind::dims:
    case AttrKind::integers:
      return std::holds_alternative<int64_t>(value) || std::holds_alternative<Shape>(value) ||
             std::holds_alternative<std::monostate>(value);
    default:
      return std::holds_alternative<int64_t>(value);
  }
}

AttrValue in_usual_form(const AttrSpec& spec, AttrValue value) {
  const auto* list = std::get_if<Shape>(&value);
  if (spec.length > 0 && list != nullptr && list->size() <= 1)
    value = list->empty() ? AttrValue{} : list->back();
  const auto* number = std::get_if<int64_t>(&value);
  if (spec.length <= 1 || number == nullptr) return value;
  Shape repeated;
  while (repeated.size() < spec.length) repeated.push_back(*number);
  return repeated;
}

std::string_view describe(AttrKind kind) {
  switch (kind) {
    case AttrKind::boolean:
      return "true or false";
    case AttrKind::real:
      return "a number";
    case AttrKind::optional_real:
      return "a number or null";
    case AttrKind::text:
      return "a string";
    case AttrKind::output_shape:
    case AttrKind::permutation:
      return "a list of at most 8 integers";
    case AttrKind::dims:
    case AttrKind::integers:
      return "an integer, a list of at most 8 integers, or null";
    default:
      return "an integer";
  }
}

}  // namespace spmdcheck::detail
