#include <fmt/core.h>

#include <unordered_map>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

/// The text must be printable, but for its newlines.
std::string escaped(std::string_view text) {
  std::string xml;
  for (const char& c : text) {
    xml += c == '&'   ? "&amp;"
           : c == '<' ? "&lt;"
           : c == '>' ? "&gt;"
           : c == '"' ? "&quot;"
                      : std::string_view(&c, 1);
  }
  return xml;
}

std::string attribute(std::string_view text) { return escaped(printable(text)); }

/// Nothing if there is no value.
std::string property(std::string_view name, std::string_view value) {
  return value.empty() ? "" : fmt::format(R"(<property name="{}" value="{}"/>)", name, attribute(value));
}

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

/// The counts come first in the file, so the cases wait in a scratch file.
class JunitReport final : public Report {
 public:
  explicit JunitReport(const std::string& path) : path_(path), cases_(scratch_file()) {
    const AtomicFile probe(path);  // Better to fail now than after the run.
  }

  void add(const Result& result) override {
    std::string body = "<system-out>" + escaped(result_text(result, false)) + "</system-out>";
    if (result.known) {
      body = R"(<skipped message="a known failure"/>)" + body;
    } else if (result.verdict != Verdict::holds) {
      const std::string message =
          result.counterexample ? result.counterexample->outcome.message : join(result.notes, "; ");
      body = fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", name_of(result.verdict),
                         attribute(message), escaped(result_text(result, false)));
    }
    const std::string place = fmt::format("{}:{}", result.file, result.line);
    const int64_t count = seen_[printable(result.file)].next(result.line);
    const std::string name = fmt::format("{}{} {}{}", place, count > 1 ? fmt::format("#{}", count) : "",
                                         result.rule, result.label.empty() ? "" : " (" + result.label + ")");
    write_all(cases_.get(),
              fmt::format("<testcase classname=\"{}\" name=\"{}\" file=\"{}\" line=\"{}\">{}</testcase>\n",
                          attribute(result.op), attribute(name), attribute(result.file), result.line, body),
              "a scratch file");
  }

  void finish(const Summary& summary) override {
    const std::string counts =
        fmt::format(R"(name="spmdcheck" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}")",
                    summary.holds + summary.refuted + summary.vacuous, summary.failures(), summary.known,
                    summary.seconds);
    AtomicFile file(path_);
    file.write(
        fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n<testsuite {0}>\n"
                    "<properties><property name=\"seed\" value=\"{1}\"/>{2}</properties>\n",
                    counts, summary.seed,
                    property("backend", summary.backend) + property("comm", summary.comm) +
                        property("saved_cases", replayed_text(summary))));
    file.append(cases_.get());
    file.write("</testsuite>\n</testsuites>\n");
    file.commit();
  }

 private:
  std::string path_;
  File cases_;
  std::unordered_map<std::string, Repeats> seen_;
};

}  // namespace

std::unique_ptr<Report> junit_report(const std::string& path) { return std::make_unique<JunitReport>(path); }

}  // namespace spmdcheck::detail
