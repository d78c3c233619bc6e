#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

using Parsed = nlohmann::json;

/// Also takes a whole float, such as 2.0, so long as it cannot have been rounded on its way in.
std::optional<int64_t> as_integer(const Parsed& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() > std::numeric_limits<int64_t>::max())
    return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const auto real = value.get<double>();
  return real == std::floor(real) && std::abs(real) < 0x1p53 ? std::optional(static_cast<int64_t>(real))
                                                             : std::nullopt;
}

std::optional<double> as_real(const Parsed& value) {
  if (value.is_number()) return value.get<double>();
  if (value == "nan" || value == "-nan") return std::copysign(std::nan(""), value == "nan" ? 1 : -1);
  if (value == "inf" || value == "-inf") return std::copysign(HUGE_VAL, value == "inf" ? 1 : -1);
  return std::nullopt;
}

/// False if the dtype cannot hold the value.
bool store(Tensor& tensor, int64_t at, const Parsed& value) {
  if (is_floating(tensor.dtype())) {
    const auto real = as_real(value);
    if (!real) return false;
    tensor.set(at, round_to(tensor.dtype(), *real));
    return std::isfinite(*real) == std::isfinite(tensor.get(at));
  }
  const bool is_flag = tensor.dtype() == DType::boolean && value.is_boolean();
  const auto integer = is_flag ? std::optional<int64_t>(value.get<bool>() ? 1 : 0) : as_integer(value);
  if (!integer) return false;
  tensor.values<int64_t>()[at] = *integer;
  return round_to(tensor.dtype(), *integer) == *integer;
}

}  // namespace

void JsonNode::with_root(std::string_view json, const std::function<void(const JsonNode&)>& f) {
  const Parsed root = Parsed::parse(json);
  f(JsonNode(root, ""));
}

bool JsonNode::is_null() const { return value_->is_null(); }
bool JsonNode::is_array() const { return value_->is_array(); }

void JsonNode::fail(std::string message) const { throw JsonFault{path_, std::move(message)}; }

void JsonNode::expected(std::string_view what) const {
  const std::string found = value_->is_array()    ? "a list"
                            : value_->is_object() ? "an object"
                            : value_->is_string() ? "the string " + in_quotes(text())
                                                  : value_->dump();
  fail(fmt::format("{} must be {}, not {}", path_.empty() ? "a claim" : path_.substr(1), what, found));
}

std::vector<JsonFault> JsonNode::unknown_keys(const std::vector<std::string>& known,
                                              std::string_view what) const {
  constexpr size_t kMostListed = 20;
  if (!value_->is_object()) expected("an object");
  std::vector<JsonFault> faults;
  for (auto entry = value_->begin(); entry != value_->end() && faults.size() < kMostListed; ++entry) {
    if (std::find(known.begin(), known.end(), entry.key()) != known.end()) continue;
    faults.push_back({path_ + "/" + entry.key(), unknown_name(what, entry.key(), known), true});
  }
  return faults;
}

std::optional<JsonNode> JsonNode::find(const std::string& key) const {
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return JsonNode(*found, path_ + "/" + key);
}

JsonNode JsonNode::at(const std::string& key) const {
  if (auto found = find(key)) return *found;
  fail(fmt::format("{} needs \"{}\"", path_.empty() ? "a claim" : path_.substr(1), key));
}

std::string JsonNode::text_at(const std::string& key) const {
  const std::optional<JsonNode> found = find(key);
  return found ? found->text() : "";
}

bool JsonNode::flag_at(const std::string& key) const {
  const std::optional<JsonNode> found = find(key);
  return found && std::get<bool>(found->attr(AttrKind::boolean));
}

std::vector<JsonNode> JsonNode::items_at(const std::string& key) const {
  std::vector<JsonNode> items;
  const std::optional<JsonNode> list = find(key);
  for (size_t i = 0; list && i < list->size(); ++i) items.push_back((*list)[i]);
  return items;
}

bool JsonNode::is_text() const { return value_->is_string(); }

size_t JsonNode::size() const {
  if (!is_array()) expected("a list");
  return value_->size();
}

JsonNode JsonNode::operator[](size_t i) const { return {(*value_)[i], path_ + "/" + std::to_string(i)}; }

int64_t JsonNode::integer() const {
  if (const auto integer = as_integer(*value_)) return *integer;
  expected("an integer of at most 64 bits");
}

double JsonNode::real() const {
  if (!value_->is_number()) expected("a number");
  return value_->get<double>();
}

std::vector<std::string> JsonNode::keys() const {
  if (!value_->is_object()) expected("an object");
  std::vector<std::string> keys;
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) keys.push_back(entry.key());
  return keys;
}

std::string JsonNode::json() const { return value_->dump(); }

const std::string& JsonNode::text() const {
  if (!value_->is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

AttrValue JsonNode::attr(AttrKind kind) const {
  std::vector<AttrValue> readings;
  if (value_->is_boolean()) readings.emplace_back(value_->get<bool>());
  if (value_->is_string()) readings.emplace_back(text());
  if (const auto integer = as_integer(*value_)) readings.emplace_back(*integer);
  if (const auto real = as_real(*value_)) readings.emplace_back(*real);
  if (is_array() && size() <= kMaxDims) {
    Shape list;
    for (size_t i = 0; i < size(); ++i) list.push_back((*this)[i].integer());
    readings.emplace_back(list);
  }
  for (const AttrValue& reading : readings) {
    if (is_of_kind(reading, kind)) return reading;
  }
  expected(describe(kind));
}

Shape JsonNode::shape() const {
  const Shape shape = std::get<Shape>(attr(AttrKind::output_shape));
  if (volume(shape) > kMaxElements || std::ranges::any_of(shape, [](int64_t n) { return n < 0; }))
    fail("no tensor has this shape");
  return shape;
}

Tensor JsonNode::tensor(const Shape& shape, DType dtype) const {
  if (size() > 0 && value_->front().is_array()) fail("values must be one flat list, in row-major order");
  if (static_cast<int64_t>(size()) != numel(shape)) {
    fail(fmt::format("shape {} needs {}, not {}", to_string(shape), counted(numel(shape), "value"), size()));
  }
  Tensor tensor(shape, dtype);
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    if (!store(tensor, i, (*value_)[i]))
      (*this)[i].expected(fmt::format("a value that {} can hold", name_of(dtype)));
  }
  return tensor;
}

void read_json_file(std::string_view name, std::string_view json,
                    const std::function<void(const JsonNode&)>& read) {
  if (json.starts_with("\xEF\xBB\xBF")) json.remove_prefix(3);
  const Excerpt text{name, 1, 1, json};
  if (const auto problem = json_problem(json)) throw InputError(format_problem(text, *problem));
  try {
    JsonNode::with_root(json, read);
  } catch (const JsonFault& fault) {
    throw InputError(format_problem(text, problem_at(json, fault.path, fault.message, fault.on_key)));
  }
}

}  // namespace spmdcheck::detail
