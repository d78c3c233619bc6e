#include "spmdcheck/core/support/json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

using Value = nlohmann::ordered_json;

std::string one_line(const Value& value) {
  // With no indent, every line break is between items. Those in strings are escaped.
  std::string text;
  for (const char c : value.dump(0, ' ', false, Value::error_handler_t::replace)) {
    if (c != '\n' || text.back() == ',') text += c == '\n' ? ' ' : c;
  }
  return text;
}

}  // namespace

Json::Json() : value_(std::make_unique<Value>()) {}
Json::Json(bool flag) : value_(std::make_unique<Value>(flag)) {}
Json::Json(int64_t number) : value_(std::make_unique<Value>(number)) {}
Json::Json(uint64_t number) : value_(std::make_unique<Value>(number)) {}
Json::Json(double number) : value_(std::make_unique<Value>(number)) {}
Json::Json(std::string_view text) : value_(std::make_unique<Value>(text)) {}
Json::Json(const Json& other) : value_(std::make_unique<Value>(*other.value_)) {}
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

Json& Json::operator=(Json other) noexcept {
  value_.swap(other.value_);
  return *this;
}

Json Json::parse(std::string_view text) {
  Json json;
  *json.value_ = Value::parse(text);
  return json;
}

Json Json::rounded(double number) { return std::strtod(fmt::format("{:.6g}", number).c_str(), nullptr); }

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json json;
  *json.value_ = Value::object();
  for (const auto& [key, value] : members) json.set(key, value);
  return json;
}

Json Json::list(std::initializer_list<Json> items) {
  Json json;
  *json.value_ = Value::array();
  for (const Json& item : items) json.push(item);
  return json;
}

Json& Json::push(Json item) {
  value_->push_back(std::move(*item.value_));
  return *this;
}

Json& Json::set(std::string_view key, Json value) {
  (*value_)[std::string(key)] = std::move(*value.value_);
  return *this;
}

Json& Json::set_if_any(std::string_view key, Json value) {
  const Value& own = *value.value_;
  const bool is_nan = own.is_number_float() && std::isnan(own.get<double>());
  return own.empty() || own == Value(false) || own == Value("") || is_nan ? *this
                                                                          : set(key, std::move(value));
}

std::string Json::text() const { return one_line(*value_); }

std::string Json::document() const {
  const auto member = [](const auto& entry) {
    const Value& value = entry.value();
    const bool has_lines = value.is_array() && !value.empty() && value[0].is_object();
    return one_line(entry.key()) + ": " +
           (has_lines ? "[\n " + join(value, ",\n ", one_line) + "\n]" : one_line(value));
  };
  return "{" + join(value_->items(), ", ", member) + "}\n";
}

std::string json_string(std::string_view text) { return Json(text).text(); }

}  // namespace spmdcheck::detail
