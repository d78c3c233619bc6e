#include "spmdcheck/bench/dashboard/results.h"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <set>
#include <utility>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHeadBytes = 4096;
constexpr size_t kMostMebibytes = 256;

[[noreturn]] void refuse(const std::string& name, std::string_view cause) {
  throw InputError(fmt::format("{}: {}", printable(name), cause));
}

std::string read_part(std::FILE* file, size_t most, const std::string& name) {
  std::string text = read_up_to(file, most);
  if (std::ferror(file) != 0) refuse(name, std::generic_category().message(errno));
  return text;
}

/// What the start of a file suggests. It has to do for a file that no longer parses.
enum class Look : uint8_t { result, claims, other };

Look look_of(std::string_view head) {
  const auto has_key = [&](std::string_view key) {
    return head.find(fmt::format("\"{}\":", key)) != std::string_view::npos;
  };
  const size_t first = head.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  const bool is_object = first != std::string_view::npos && head[first] == '{';
  constexpr std::array kKeys = {"results",  "verdict", "benchmarks", "spmdcheck_format",
                                "findings", "recheck", "mutants"};
  if (std::ranges::any_of(kKeys, has_key)) return is_object ? Look::result : Look::other;
  return has_key("op") && (has_key("inputs") || has_key("shapes") || has_key("rules")) ? Look::claims
                                                                                       : Look::other;
}

class Reader {
 public:
  SavedResults results;

  void add_path(const std::string& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (path != "-" && !fs::exists(status)) refuse(path, error.message());
    path != "-" && fs::is_directory(status) ? add_folder(path) : add_file(path, /*is_named=*/true);
  }

 private:
  void add_folder(const std::string& folder) {
    const auto fail = [&](const std::string& path, std::error_code cause) {
      skip(printable(path) + ": " + cause.message());
    };
    for (const std::string& path : files_under(folder, fail, kResultsFolder)) {
      // A .tmp file is a result that is still being written.
      if (std::error_code ignored; !path.ends_with(".tmp") && fs::is_regular_file(path, ignored))
        add_file(path, /*is_named=*/false);
    }
  }

  void add_file(const std::string& path, bool is_named) {
    const std::string name = path == "-" ? "standard input" : path;
    const bool is_expected = is_named || path.ends_with(".json");
    try {
      const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
      std::FILE* file = path == "-" ? stdin : opened.get();
      if (file == nullptr && is_expected) refuse(name, std::generic_category().message(errno));
      if (file == nullptr) return;
      std::string text = read_part(file, kHeadBytes, name);
      const Look look = look_of(text);
      if (!is_named && (look == Look::claims || (look == Look::other && !is_expected))) return;
      results.files.push_back(path);
      if (look == Look::claims) refuse(name, "this is an input and not a result; save what --json prints");
      if (text.empty()) refuse(name, "the file is empty");
      text += read_part(file, kMostMebibytes << 20, name);
      if (text.size() > kMostMebibytes << 20)
        refuse(name, fmt::format("it is past the limit of {} MiB a result", kMostMebibytes));
      add_text(name, text);
    } catch (const InputError& error) {
      skip(error.what());
    }
  }

  void add_text(const std::string& name, std::string_view text) {
    read_json_file(name, text, [&](const JsonNode& root) {
      const ReportKind kind = kind_of(root);
      std::optional<BenchRun> run;
      if (kind == ReportKind::bench) run = read_run(name, text);
      // Of what was parsed, so that a copy with other spacing, or with a comparison added, is the same run.
      const uint64_t content = fingerprint(run ? run_json(*run).text() : root.json());
      if (seen_.contains(content)) return;
      if (run) {
        results.runs.push_back({name, std::move(*run)});
      } else if (kind == ReportKind::audit) {
        results.audits.push_back(audit_of(name, root));
      } else if (kind == ReportKind::mutate) {
        results.mutations.push_back(mutation_of(name, root));
      } else {
        SavedReport& report = results.reports.emplace_back(read_report(name, text));
        for (Result& result : std::exchange(report.results, {})) {
          for (Result& finding : by_finding(std::move(result))) report.results.push_back(std::move(finding));
        }
      }
      seen_.insert(content);
    });
  }

  void skip(const std::string& message) {
    // The rest is an excerpt, which might hold the timing of a wrong kernel.
    const std::string line = message.substr(0, message.find('\n'));
    if (seen_.insert(fingerprint(line)).second) results.skipped.push_back(line);
  }

  std::set<uint64_t> seen_;
};

}  // namespace

SavedResults read_results(const std::vector<std::string>& paths) {
  Reader reader;
  for (const std::string& path : paths) reader.add_path(path);
  std::stable_sort(reader.results.runs.begin(), reader.results.runs.end(),
                   [](const SavedRun& a, const SavedRun& b) { return a.run.date < b.run.date; });
  return std::move(reader.results);
}

}  // namespace spmdcheck::detail
