// A summary short enough to paste into a review.

#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kMostListed = 10;
constexpr int64_t kMostShown = 2;
constexpr size_t kLongestSpan = 300;
constexpr size_t kLongestExample = 1500;

/// More backticks than the text has in a row.
std::string fence_for(std::string_view text, size_t least) {
  std::string fence(least, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

/// Users' text is only ever shown as code, where Markdown and HTML mean nothing.
std::string code(std::string_view raw) {
  const std::string text = printable(raw.substr(0, kLongestSpan)) + (raw.size() > kLongestSpan ? "..." : "");
  const std::string fence = fence_for(text, 1);
  const char* pad = fence.size() > 1 ? " " : "";
  return fence + pad + text + pad + fence;
}

std::string place(const std::string& file, int64_t line) { return code(fmt::format("{}:{}", file, line)); }

std::string and_more(int64_t count) {
  return count > kMostListed ? fmt::format("- and {} more\n", count - kMostListed) : "";
}

class MarkdownReport final : public Report {
 public:
  explicit MarkdownReport(const std::string& path) : path_(path) {
    const AtomicFile probe(path);  // Better to fail now than after the run.
  }

  void add(const Result& result) override {
    if (result.verdict == Verdict::holds || result.known || ++failures_ > kMostListed) return;
    const std::optional<Counterexample>& example = result.counterexample;
    list_ += fmt::format("- **{}** {} ({})\n", name_of(result.verdict), code(result.rule),
                         place(result.file, result.line));
    if (!result.label.empty()) list_ += "  - labelled " + code(result.label) + "\n";
    list_ += "  - " + code(failure_message(result)) + "\n";
    if (!result.fix.empty())
      list_ += "  - holds as " + code(result.fix) +
               (result.fix_proof && result.fix_proof->is_proved ? ", which is proved\n" : "\n");
    const std::string table = example && shown_ < kMostShown ? example_table(*example) : "";
    if (table.empty() || table.size() > kLongestExample) return;
    ++shown_;
    const std::string text = printable(result.rule).substr(0, kLongestExample) + "\n" + table;
    examples_ += fmt::format("\n{0}\n{1}{0}\n", fence_for(text, 3), text);
  }

  void finish(const Summary& summary) override {
    std::string text = fmt::format("### spmdcheck: {}\n\n{}\n", summary.failures() == 0 ? "passed" : "failed",
                                   summary_text(summary, /*colour=*/false));
    if (summary.saved) text += "\n" + code(replayed_text(summary)) + "\n";
    std::string stale;
    for (size_t i = 0; i < std::min<size_t>(summary.stale.size(), kMostListed); ++i) {
      const Notice& notice = summary.stale[i];
      if (!notice.holds && summary.share.count > 1) continue;
      stale += fmt::format("- {} ({}): {}\n", code(notice.entry), place(notice.file, notice.line),
                           notice.advice());
    }
    if (!list_.empty()) text += "\n" + list_ + and_more(failures_) + examples_;
    if (!stale.empty())
      text += "\nKnown failures to review:\n\n" + stale + and_more(std::ssize(summary.stale));
    write_file(path_, text);
  }

 private:
  std::string path_;
  int64_t failures_ = 0;
  int64_t shown_ = 0;
  std::string list_;
  std::string examples_;
};

}  // namespace

std::unique_ptr<Report> markdown_report(const std::string& path) {
  return std::make_unique<MarkdownReport>(path);
}

}  // namespace spmdcheck::detail
