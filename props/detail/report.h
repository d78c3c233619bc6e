#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

struct Summary {
  uint64_t seed = 0;
  int64_t checks = 0;
  double seconds = 0;
  int64_t holds = 0;
  int64_t refuted = 0;
  int64_t vacuous = 0;
  /// Where kernels ran.
  std::string backend = {};
  std::string comm = {};

  void count(const Result& result) {
    backend = result.backend;
    comm = result.comm;
    checks += result.checks;
    ++(result.verdict == Verdict::holds ? holds : result.verdict == Verdict::refuted ? refuted : vacuous);
  }
};

/// Takes results as they come, and keeps none in memory.
class Report {
 public:
  Report() = default;
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  virtual ~Report() = default;

  virtual void add(const Result& result) = 0;
  virtual void finish(const Summary& summary) = 0;
};

using Writer = std::function<void(std::string_view)>;

std::unique_ptr<Report> text_report(Writer write, bool colour);
std::unique_ptr<Report> json_report(Writer write, uint64_t seed);
/// Throws std::system_error at once if the file cannot be written.
std::unique_ptr<Report> junit_report(const std::string& path);

/// One result as `text_report` shows it.
std::string result_text(const Result& result, bool colour);

}  // namespace spmdcheck::detail
