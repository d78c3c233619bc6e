#pragma once

#include <map>
#include <string>
#include <vector>

#include "spmdcheck/props/report/report.h"
#include "spmdcheck/rules/sources/source.h"

namespace spmdcheck::detail {

/// A list of accepted failures. Each line is a rule, or `label:` and a claim's label.
class KnownFailures {
 public:
  KnownFailures() = default;
  /// Every fault goes to `errors`.
  KnownFailures(const Source& source, const ErrorSink& errors);

  /// Sets `known` on a result that is listed and does not hold.
  void mark(Result& result);

  /// The entries that have started to hold, and those that matched nothing.
  std::vector<Notice> stale() const;

 private:
  struct Entry {
    int64_t line;
    std::string text;
    bool failed = false;
    bool held = false;
  };

  std::string file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace spmdcheck::detail
