#include <fmt/core.h>

#include <unordered_map>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

/// Numbers the results on one line of a file, without remembering every line. Claims in one array may share a
/// line, and a file may be given twice.
class Repeats {
 public:
  int64_t next(int64_t line) {
    if (line < line_) base_ = greatest_;
    count_ = line == line_ ? count_ + 1 : base_ + 1;
    line_ = line;
    greatest_ = std::max(greatest_, count_);
    return count_;
  }

 private:
  int64_t line_ = -1;
  int64_t base_ = 0;
  int64_t count_ = 0;
  int64_t greatest_ = 0;
};

class JunitReport final : public Report {
 public:
  JunitReport(const std::string& path, ReportKind kind) : file_(path), kind_(kind) {}

  void add(const Result& result) override {
    const int64_t count = seen_[printable(result.file)].next(result.line);
    const std::string name =
        fmt::format("{}:{}{} {}{}", result.file, result.line, count > 1 ? fmt::format("#{}", count) : "",
                    result.rule, result.label.empty() ? "" : " (" + result.label + ")");
    std::vector<JunitFile::Element> elements = {{"system-out", {}, result_text(result, /*colour=*/false)}};
    if (result.known) {
      elements.insert(elements.begin(), {"skipped", {{"message", "a known failure"}}});
    } else if (result.verdict != Verdict::holds) {
      elements[0].tag = "failure";
      elements[0].attributes = {{"type", std::string(name_of(result.verdict))},
                                {"message", failure_message(result)}};
    } else if (kind_ == ReportKind::prove && result.proof && !result.proof->is_proved) {
      elements[0].tag = "failure";
      elements[0].attributes = {{"type", "not proved"}, {"message", result.proof->text}};
    }
    file_.add({{"classname", result.op},
               {"name", name},
               {"file", result.file},
               {"line", std::to_string(result.line)}},
              elements);
  }

  void finish(const Summary& summary) override {
    file_.commit("spmdcheck", summary.seconds,
                 {{"seed", std::to_string(summary.seed)},
                  {"backend", summary.backend},
                  {"comm", summary.comm},
                  {"saved_cases", replayed_text(summary)}});
  }

 private:
  JunitFile file_;
  ReportKind kind_;
  std::unordered_map<std::string, Repeats> seen_;
};

}  // namespace

std::unique_ptr<Report> junit_report(const std::string& path, ReportKind kind) {
  return std::make_unique<JunitReport>(path, kind);
}

}  // namespace spmdcheck::detail
