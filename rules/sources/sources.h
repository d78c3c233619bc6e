#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/core/support/resources.h"
#include "spmdcheck/rules/claims/claims.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// A file or text of rules or claims. It can be read more than once, even if it came through a pipe.
class Source {
 public:
  static Source of_rules(std::string name, std::string text, int64_t first_line = 1);
  /// Claims one a line.
  static Source of_claims(std::string name, std::string_view text);
  static std::vector<Source> catalog();

  /// The file at `path`, the rule and claim files under it, or standard input for "-". Faults go to `errors`.
  static std::vector<Source> at_path(const std::string& path, const ErrorSink& errors,
                                     bool may_be_empty = false);

  const std::string& name() const { return name_; }
  bool holds_rules() const { return kind_ == Kind::rules; }

  /// All of a file that does not hold claims.
  void read_text(const ErrorSink& errors, const std::function<void(const Excerpt&)>& take) const;
  void read_rules(const ErrorSink& errors, const std::function<void(Rule)>& take) const;
  void read_claims(const ErrorSink& errors, const std::function<void(const Excerpt&)>& take) const;
  /// Throws InputError at the first fault.
  std::vector<Rule> all_rules() const;

 private:
  enum class Kind : uint8_t { rules, claim_lines, claim_values };

  Source(std::string name, Kind kind) : name_(std::move(name)), kind_(kind) {}

  static std::optional<Kind> kind_by_ending(const std::string& path);
  static std::optional<Source> of_file(const std::string& path, const ErrorSink& errors);
  /// At the start of the text, past any BOM. Null after an error.
  std::shared_ptr<std::FILE> open(const ErrorSink& errors) const;

  std::string name_;
  Kind kind_;
  int64_t first_line_ = 1;
  std::optional<std::string> text_;
  /// A copy of what a pipe gave.
  std::shared_ptr<std::FILE> spool_;
};

std::vector<Rule> catalog_rules(const Op& op);

/// The files of rules/catalog. The build generates the definition.
std::span<const Resource> catalog_files();

}  // namespace spmdcheck::detail
