// Results as text, JSON, JUnit, Markdown and annotations.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/json.h"
#include "spmdcheck/props/check.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/share/share.h"

namespace spmdcheck::detail {

/// The command whose results a JSON file holds.
enum class ReportKind : uint8_t {
  check,
  gate,
  kernels,
  fuzz,
  mutate,
  bench,
  audit,
  programs,
  infer,
  prove,
  ops
};
std::string_view name_of(ReportKind kind);

/// An entry in a list of known failures that did not fail.
struct Notice {
  std::string file;
  int64_t line;
  std::string entry;
  /// Otherwise it matched nothing.
  bool holds;

  std::string_view advice() const {
    return holds ? "this known failure now holds; take it off the list"
                 : "this known failure matches nothing that was checked";
  }
};

/// A rule that holds, and that the files checked leave out.
struct MissingRule {
  std::string op;
  std::string rule;
  /// Whether their rules give some of its uses.
  bool in_part;
};

/// What a campaign did on one target.
struct Fuzzed {
  std::string name;
  int64_t runs = 0;
  double seconds = 0;
  int64_t corpus = 0;
  int64_t peak_megabytes = 0;
  /// The seconds into the campaign at which the number of features reached rose, and to what.
  std::vector<std::pair<double, int64_t>> features = {};
};

/// Where `gate` looked for saved cases.
struct SavedFolder {
  std::string path;
  bool exists = false;
  /// The cases there that rules may be tried on.
  int64_t found = 0;
};

struct Summary {
  ReportKind kind = ReportKind::check;
  uint64_t seed = 0;
  int64_t checks = 0;
  double seconds = 0;
  int64_t holds = 0;
  int64_t refuted = 0;
  int64_t vacuous = 0;
  /// Of those refuted or vacuous.
  int64_t known = 0;
  /// Of those that hold, as far as a proof was tried.
  int64_t proved = 0;
  int64_t not_proved = 0;
  /// Where kernels ran.
  std::string backend = {};
  std::string comm = {};
  /// What was enumerated for every rule that holds and has bounds.
  std::optional<ShapeBound> bound = {};
  std::vector<Notice> stale = {};
  /// If they were asked for.
  std::optional<std::vector<MissingRule>> missing = {};
  /// If the results are one share of a run's; `inputs` then stands for what all shares were given.
  Share share = {};
  uint64_t inputs = 0;
  std::vector<Fuzzed> fuzzed = {};
  std::optional<SavedFolder> saved = {};
  std::set<std::string> replayed_files = {};

  void count(const Result& result);
  int64_t failures() const {
    return refuted + vacuous - known + (kind == ReportKind::prove ? not_proved : 0);
  }
};

/// Of one subject. A rule needs one counterexample; a kernel or a parser may fail in several ways.
bool is_same_fault(const Result& a, const Result& b);

/// Of a result that does not hold: how its counterexample fails, or else its notes.
std::string failure_message(const Result& result);

/// A result for each of its findings, or else itself.
std::vector<Result> by_finding(Result result);

/// Takes results as they come, and does not keep them in memory.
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
std::unique_ptr<Report> json_report(Writer write, ReportKind kind, uint64_t seed);
/// Throws std::system_error at once if the file cannot be written.
std::unique_ptr<Report> junit_report(const std::string& path, ReportKind kind);

std::unique_ptr<Report> markdown_report(const std::string& path);
/// Paths are given from `workspace`, or if that is empty from the current folder.
std::unique_ptr<Report> github_report(Writer write, std::string workspace);

/// A report's text, changed so that GitHub's runner takes no rule, label or file name in it for a command.
std::string without_workflow_commands(std::string_view text, bool is_json);

/// The keys that every JSON report starts with.
Json report_head(ReportKind kind);
/// One entry of the JSON report's results, and one of its targets.
Json result_json(const Result& result);
Json fuzzed_json(const Fuzzed& target);

// Parts of what `text_report` shows.
/// Whether it ran on a device or in the emulator. Python may have run it, as it does a program.
inline bool is_of_kernel(const Result& result) {
  return !result.backend.empty() && result.backend != "gloo" && result.backend != "jax";
}

std::string result_text(const Result& result, bool colour);
std::string example_table(const Counterexample& example);
/// The op, its place, and what else the trace shows. Each line is indented and ends in a newline.
std::string first_wrong_text(const FirstWrong& first);
/// Empty unless saved cases were looked for.
std::string replayed_text(const Summary& summary);
std::string summary_text(const Summary& summary, bool colour);

// JSON reports, read back and merged.

struct SavedReport {
  /// Where it came from, for messages.
  std::string name;
  std::vector<Result> results;
  /// With nothing counted.
  Summary summary;
};

// These throw InputError, with the line and the cause.

SavedReport read_report(const std::string& name, std::string_view json);
/// The inverse of `result_json`.
Result read_result(std::string_view json);

class JsonNode;
/// The same, within a document. Throws JsonFault.
Result result_of(const JsonNode& node);

/// Of a whole document. Throws JsonFault if it is no report.
ReportKind kind_of(const JsonNode& root);
void require_format(const JsonNode& root);

/// One report from every share of a run, each once. Throws InputError if they are not that.
SavedReport merged(std::vector<SavedReport> shares);

/// A heading, and every input and output, whole and rank by rank. Each line is indented and ends in a
/// newline. On a large mesh only some ranks are shown, `focus` among them.
std::string case_table(const Case& exact, const std::string& variables, int focus);

/// The same, with the outputs that a kernel gave; there are none if it did not finish.
std::string kernel_table(const Case& c, const std::string& variables, int focus, const Pieces& outputs);

/// As in "input [3, 1], index [2, 1]".
std::string shapes_text(const Claim& claim);

/// The mesh, the attributes and the inputs' shapes, for a claim with no values.
std::string call_table(const Claim& claim);

/// With the inputs alone, and so without running the op.
inline std::string inputs_table(const Case& c) { return kernel_table(c, "", -1, {}); }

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
