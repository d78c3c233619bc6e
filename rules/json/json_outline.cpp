#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

using Parsed = nlohmann::json;

/// An iterator over text that tells how far the parser has read.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return text[at]; }
  Cursor& operator++() {
    *read = ++at;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }

  std::string_view text;
  size_t at;
  size_t* read;
};

std::string syntax_message(std::string_view json, size_t at, const std::string& what) {
  const std::string_view rest = json.substr(std::min(at, json.size()));
  if (rest.starts_with("NaN") || rest.starts_with("Infinity") || rest.starts_with("-Infinity")) {
    return R"(JSON has no NaN or Infinity; write the strings "nan", "inf" and "-inf")";
  }
  // The library's text is "[id] position: context - cause; last read: '...'".
  const size_t dash = what.find(" - ");
  const size_t from = dash != std::string::npos ? dash + 3 : what.find("] ") + 2;
  return "not valid JSON: " + what.substr(from, std::min<size_t>(what.find("; last read", from) - from, 120));
}

/// Follows the parser's events, and stops at the first fault or at the path that is sought.
class Walker final : public nlohmann::json_sax<Parsed> {
 public:
  Walker(std::string_view json, const std::string* sought, bool on_key)
      : json_(json), sought_(sought), on_key_(on_key) {}

  std::optional<Problem> walk() {
    Parsed::sax_parse(Cursor{json_, 0, &read_}, Cursor{json_, json_.size(), &read_}, this);
    // The library takes a NUL for the end of the text.
    const size_t nul = json_.find('\0');
    if (!found_ && nul != std::string_view::npos) found_ = {nul, nul + 1, "not valid JSON: a NUL byte"};
    return found_;
  }

  bool null() override { return value(); }
  bool boolean(bool /*value*/) override { return value(); }
  bool number_integer(number_integer_t /*value*/) override { return value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return value(); }
  bool string(string_t& /*value*/) override { return value(); }
  bool binary(binary_t& /*value*/) override { return value(); }
  bool start_object(size_t /*size*/) override { return open(false); }
  bool start_array(size_t /*size*/) override { return open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!levels_.back().keys.insert(name).second)
      return stop(fmt::format("the key {} is given twice", in_quotes(name)));
    if (enter(name) && on_key_) return stop("");
    settled_ = read_;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Parsed::exception& error) override {
    stop(syntax_message(json_, token_begin(), error.what()));
    return false;
  }

 private:
  struct Level {
    bool is_array;
    size_t path_size;
    int64_t items = 0;
    std::set<std::string> keys = {};
  };

  size_t token_begin() const {
    return std::min(json_.find_first_not_of(" \t\r\n,:", settled_), json_.size());
  }

  bool stop(std::string message) {
    // The parser reads one character past a number.
    const size_t begin = token_begin();
    const bool is_string = json_.substr(begin).starts_with('"');
    found_ = {begin, is_string ? read_ : std::min(read_, json_.find_first_of(" ,]}", begin)),
              std::move(message)};
    return false;
  }

  /// Moves to a child of the open container, and tells if that is the one sought.
  bool enter(const std::string& child) {
    if (sought_ == nullptr) return false;
    path_.resize(levels_.back().path_size);
    path_ += "/" + child;
    return path_ == *sought_;
  }

  bool value() {
    if (sought_ != nullptr) {
      if (!levels_.empty() && levels_.back().is_array) enter(std::to_string(levels_.back().items++));
      if (path_ == *sought_) return stop("");
    }
    settled_ = read_;
    return true;
  }

  bool open(bool is_array) {
    if (levels_.size() == kMaxJsonDepth)
      return stop(fmt::format("JSON is nested past the limit of {} deep", kMaxJsonDepth));
    if (!value()) return false;
    levels_.push_back({is_array, path_.size()});
    return true;
  }

  bool close() {
    levels_.pop_back();
    settled_ = read_;
    return true;
  }

  std::string_view json_;
  const std::string* sought_;
  bool on_key_;
  size_t read_ = 0;
  size_t settled_ = 0;
  std::string path_;
  std::vector<Level> levels_;
  std::optional<Problem> found_;
};

}  // namespace

std::optional<Problem> json_problem(std::string_view json) { return Walker(json, nullptr, false).walk(); }

Problem problem_at(std::string_view json, const std::string& path, std::string message, bool on_key) {
  Problem problem = Walker(json, &path, on_key).walk().value_or(Problem{0, 1, ""});
  problem.message = std::move(message);
  return problem;
}

}  // namespace spmdcheck::detail
