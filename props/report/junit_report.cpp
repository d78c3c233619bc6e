#include <fmt/core.h>
#include <pugixml.hpp>

#include <sstream>
#include <unordered_map>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

/// XML cannot hold most control characters, even escaped.
void set(pugi::xml_node node, const char* name, std::string_view value) {
  node.append_attribute(name) = printable(value).c_str();
}

std::string text_of(const pugi::xml_document& document) {
  std::ostringstream stream;
  document.save(stream, "", pugi::format_no_declaration | pugi::format_indent);
  return stream.str();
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
    const int64_t count = seen_[printable(result.file)].next(result.line);
    pugi::xml_document document;
    pugi::xml_node test = document.append_child("testcase");
    set(test, "classname", result.op);
    set(test, "name",
        fmt::format("{}:{}{} {}{}", result.file, result.line, count > 1 ? fmt::format("#{}", count) : "",
                    result.rule, result.label.empty() ? "" : " (" + result.label + ")"));
    set(test, "file", result.file);
    set(test, "line", std::to_string(result.line));
    if (result.known) set(test.append_child("skipped"), "message", "a known failure");
    const bool fails = result.verdict != Verdict::holds && !result.known;
    const pugi::xml_node body = test.append_child(fails ? "failure" : "system-out");
    body.text() = result_text(result, /*colour=*/false).c_str();
    if (fails) {
      set(body, "type", name_of(result.verdict));
      set(body, "message",
          result.counterexample ? result.counterexample->outcome.message : join(result.notes, "; "));
    }
    write_all(cases_.get(), text_of(document), "a scratch file");
  }

  void finish(const Summary& summary) override {
    pugi::xml_document document;
    pugi::xml_node declaration = document.append_child(pugi::node_declaration);
    set(declaration, "version", "1.0");
    set(declaration, "encoding", "UTF-8");
    pugi::xml_node suite = document;
    for (const char* tag : {"testsuites", "testsuite"}) {
      suite = suite.append_child(tag);
      set(suite, "name", "spmdcheck");
      suite.append_attribute("tests") = summary.holds + summary.refuted + summary.vacuous;
      suite.append_attribute("failures") = summary.failures();
      suite.append_attribute("errors") = 0;
      suite.append_attribute("skipped") = summary.known;
      set(suite, "time", fmt::format("{:.3f}", summary.seconds));
    }
    pugi::xml_node properties = suite.append_child("properties");
    for (const auto& [name, value] : {std::pair("seed", std::to_string(summary.seed)),
                                      {"backend", summary.backend},
                                      {"comm", summary.comm},
                                      {"saved_cases", replayed_text(summary)}}) {
      if (value.empty()) continue;
      const pugi::xml_node property = properties.append_child("property");
      set(property, "name", name);
      set(property, "value", value);
    }
    const std::string frame = text_of(document);
    const size_t end = frame.rfind("</testsuite>");
    AtomicFile file(path_);
    file.write(frame.substr(0, end));
    file.append(cases_.get());
    file.write(frame.substr(end));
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
