#pragma once

#include <string>
#include <utility>
#include <vector>

#include "spmdcheck/core/support/files.h"

namespace spmdcheck::detail {

/// JUnit XML. Its counts come first, so the cases wait in a scratch file.
class JunitFile {
 public:
  using Attributes = std::vector<std::pair<std::string, std::string>>;

  /// Within a test case: a failure, skipped or system-out.
  struct Element {
    std::string tag;
    Attributes attributes = {};
    std::string text = {};
  };

  /// Throws std::system_error at once if the file cannot be written.
  explicit JunitFile(std::string path);

  void add(const Attributes& test, const std::vector<Element>& elements);
  /// Properties that are empty are left out.
  void commit(const std::string& name, double seconds, const Attributes& properties);

 private:
  std::string path_;
  File cases_;
  int64_t tests_ = 0;
  int64_t failures_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace spmdcheck::detail
