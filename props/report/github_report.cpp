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
    errors_.push_back({result.file, result.line, fmt::format("{}: {}", name_of(result.verdict), result.rule),
                       errors_.size() < kMostShown ? result_text(result, /*colour=*/false) : ""});
  }

  void finish(const Summary& summary) override {
    std::vector<Annotation> warnings;
    for (const Notice& notice : summary.stale)
      if (notice.holds || summary.share.count == 1)
        warnings.push_back({notice.file, notice.line, notice.entry, std::string(notice.advice())});
    annotate_all("error", errors_);
    annotate_all("warning", warnings);
  }

 private:
  /// Of each level, in one step. GitHub drops the rest without a word.
  static constexpr size_t kMostShown = 10;

  struct Annotation {
    std::string file;
    int64_t line;
    std::string title;
    std::string message;
  };

  /// If there are too many, the last one lists the rest.
  void annotate_all(std::string_view level, std::span<const Annotation> all) {
    constexpr size_t kMostListed = 100;
    const size_t alone = all.size() <= kMostShown ? all.size() : kMostShown - 1;
    for (const Annotation& each : all.first(alone)) annotate(level, each);
    const std::span<const Annotation> rest = all.subspan(alone);
    if (rest.empty()) return;
    std::string list;
    for (const Annotation& each : rest.first(std::min(rest.size(), kMostListed)))
      list += fmt::format("{}:{}: {}\n", path_of(each.file), each.line, each.title);
    annotate(level, {rest[0].file, rest[0].line, fmt::format("{} more", rest.size()), list});
  }

  /// GitHub wants a path from the top of the checkout.
  std::string path_of(const std::string& file) const {
    namespace fs = std::filesystem;
    std::error_code error;
    if (!fs::exists(file, error)) return file;
    const std::string path = fs::proximate(file, workspace_.empty() ? "." : workspace_, error);
    return error || path.starts_with("..") ? file : path;
  }

  void annotate(std::string_view level, const Annotation& annotation) {
    const auto& [file, line, title, message] = annotation;
    constexpr std::string_view kInProperty = "%\r\n:,";
    write_(fmt::format("::{} file={},line={},title={}::{}\n", level, escaped(path_of(file), kInProperty),
                       line, escaped(title, kInProperty), escaped(message, "%\r\n")));
  }

  Writer write_;
  std::string workspace_;
  std::vector<Annotation> errors_;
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
