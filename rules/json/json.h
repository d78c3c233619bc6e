// Reading JSON, with errors that name the line and the cause.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/core/tensor.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

inline constexpr int kMaxJsonDepth = 64;

/// The first syntax error, repeated key or nesting past the limit.
std::optional<Problem> json_problem(std::string_view json);

/// `message`, pinned to the value at `path` (as in "/inputs/0/shape") or to its key. A parsed document keeps
/// no positions, so this reads the text again.
Problem problem_at(std::string_view json, const std::string& path, std::string message, bool on_key = false);

/// A value in a claim that is not what its place calls for.
struct JsonFault {
  std::string path;
  std::string message;
  bool on_key = false;
};

/// A value in a parsed document, with the path to it. Each typed read throws JsonFault on a mismatch.
class JsonNode {
 public:
  /// Calls `f` with the root of `json`, in which `json_problem` must have found nothing.
  static void with_root(std::string_view json, const std::function<void(const JsonNode&)>& f);

  bool is_null() const;
  bool is_text() const;
  bool is_array() const;
  [[noreturn]] void fail(std::string message) const;

  /// A fault for each key of this object that is not `known`. `what` is the word for a key.
  std::vector<JsonFault> unknown_keys(const std::vector<std::string>& known,
                                      std::string_view what = "key") const;
  /// Nothing if the key is missing or null.
  std::optional<JsonNode> find(const std::string& key) const;
  JsonNode at(const std::string& key) const;

  /// These three give an empty text, false or an empty list for a key that is missing.
  std::string text_at(const std::string& key) const;
  bool flag_at(const std::string& key) const;
  std::vector<JsonNode> items_at(const std::string& key) const;

  size_t size() const;
  JsonNode operator[](size_t i) const;

  int64_t integer() const;
  double real() const;
  const std::string& text() const;
  /// Of an object.
  std::vector<std::string> keys() const;
  std::string json() const;
  AttrValue attr(AttrKind kind) const;
  /// The sizes of a tensor.
  Shape shape() const;
  /// A flat list of values, rounded to `dtype`.
  Tensor tensor(const Shape& shape, DType dtype) const;

 private:
  JsonNode(const nlohmann::json& value, std::string path) : value_(&value), path_(std::move(path)) {}

  [[noreturn]] void expected(std::string_view what) const;

  const nlohmann::json* value_;
  std::string path_;
};

/// Calls `read` with the root of a file's text. Throws InputError, with the line and the cause, for a syntax
/// error or a JsonFault.
void read_json_file(std::string_view name, std::string_view json,
                    const std::function<void(const JsonNode&)>& read);

}  // namespace spmdcheck::detail
