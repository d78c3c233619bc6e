// Writes JSON. nlohmann-json does the work, and is kept out of this header since it is slow to compile.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace spmdcheck::detail {

/// Keys keep the order in which they were set. In a string, stray bytes become U+FFFD.
class Json {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  /// null.
  Json();
  Json(bool flag);
  Json(int64_t number);
  Json(uint64_t number);
  Json(int number) : Json(int64_t{number}) {}
  Json(double number);
  Json(std::string_view text);
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const std::string& text) : Json(std::string_view(text)) {}
  // NOLINTEND(google-explicit-constructor)
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(Json other) noexcept;
  ~Json();

  /// `text` must be valid.
  static Json parse(std::string_view text);
  /// To six digits.
  static Json rounded(double number);
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json list(std::initializer_list<Json> items = {});
  template <class Range, class F = std::identity>
  static Json list(const Range& items, const F& json_of = {}) {
    Json json = list();
    for (const auto& item : items) json.push(json_of(item));
    return json;
  }

  Json& push(Json item);
  Json& set(std::string_view key, Json value);
  /// Unless the value is null, false, NaN, or an empty string or list.
  Json& set_if_any(std::string_view key, Json value);

  /// On one line, with a space after each comma and colon.
  std::string text() const;
  /// Of an object, for a file: each item of a list of objects gets a line.
  std::string document() const;

 private:
  std::unique_ptr<nlohmann::ordered_json> value_;
};

}  // namespace spmdcheck::detail
