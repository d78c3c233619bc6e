// Writes the JSON that the page's scripts read.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {

inline std::string json_list(const std::vector<std::string>& items) { return "[" + join(items, ",") + "]"; }

template <class Range, class F>
std::string json_list(const Range& items, const F& json_of) {
  return "[" + join(items, ",", json_of) + "]";
}

/// An empty text and a false flag are left out, since a script takes what is missing for both.
class JsonObject {
 public:
  JsonObject& raw(std::string_view key, std::string_view json) {
    members_ += fmt::format(R"({}"{}":{})", members_.empty() ? "" : ",", key, json);
    return *this;
  }
  JsonObject& text(std::string_view key, std::string_view value) {
    return value.empty() ? *this : raw(key, json_string(value));
  }
  JsonObject& texts(std::string_view key, const std::vector<std::string>& values) {
    return raw(key, json_list(values, json_string));
  }
  JsonObject& count(std::string_view key, int64_t value) { return raw(key, std::to_string(value)); }
  JsonObject& real(std::string_view key, double value) {
    return std::isfinite(value) ? raw(key, fmt::format("{:.6g}", value)) : *this;
  }
  JsonObject& flag(std::string_view key, bool value) { return value ? raw(key, "true") : *this; }

  std::string json() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace spmdcheck::detail
