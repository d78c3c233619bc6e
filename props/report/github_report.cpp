// Workflow commands, which GitHub shows beside the lines that they name.

#include <fmt/core.h>

#include <filesystem>

#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

std::string escaped(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text)
    out += special.find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("%{:02X}", c);
  return out;
}

class GithubReport final : public Report {
 public:
  GithubReport(Writer write, std::string workspace)
      : write_(std::move(write)), workspace_(std::move(workspace)) {}

  void add(const Result& result) override {
    if (result.verdict == Verdict::holds || result.known) return;
    annotate("error", result.file, result.line, fmt::format("{}: {}", name_of(result.verdict), result.rule),
             result_text(result, /*colour=*/false));
  }

  void finish(const Summary& summary) override {
    for (const Notice& notice : summary.stale)
      if (notice.holds || summary.share.count == 1)
        annotate("warning", notice.file, notice.line, notice.entry, std::string(notice.advice()));
  }

 private:
  /// GitHub wants a path from the top of the checkout.
  std::string path_of(const std::string& file) const {
    namespace fs = std::filesystem;
    std::error_code error;
    if (!fs::exists(file, error)) return file;
    const std::string path = fs::proximate(file, workspace_.empty() ? "." : workspace_, error);
    return error || path.starts_with("..") ? file : path;
  }

  void annotate(std::string_view level, const std::string& file, int64_t line, const std::string& title,
                const std::string& message) {
    constexpr std::string_view kInProperty = "%\r\n:,";
    write_(fmt::format("::{} file={},line={},title={}::{}\n", level, escaped(path_of(file), kInProperty),
                       line, escaped(title, kInProperty), escaped(message, "%\r\n")));
  }

  Writer write_;
  std::string workspace_;
};

}  // namespace

std::unique_ptr<Report> github_report(Writer write, std::string workspace) {
  return std::make_unique<GithubReport>(std::move(write), std::move(workspace));
}

std::string without_workflow_commands(std::string_view text, bool is_json) {
  std::string out;
  bool line_start = true;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    if (rest.starts_with("##[")) {
      out += is_json ? "\\u0023" : "# ";
    } else {
      out += line_start && rest.starts_with("::") ? ": " : rest.substr(0, 1);
    }
    // The runner trims Unicode's spaces too.
    line_start = text[i] == '\n' || (line_start && (text[i] == ' ' || (text[i] & 0x80) != 0));
  }
  return out;
}

}  // namespace spmdcheck::detail
