#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "spmdcheck/bench/timing/setting.h"
#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

std::vector<BenchRun> runs_in(const std::string& folder, const Warn& tell) {
  std::vector<fs::path> paths;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() == ".json" && entry.is_regular_file()) paths.push_back(entry.path());
  }
  std::sort(paths.rbegin(), paths.rend());
  std::vector<BenchRun> runs;
  for (const fs::path& path : paths) {
    try {
      runs.push_back(read_run(path, read_document(path)));
    } catch (const InputError& error) {
      const std::string_view cause = error.what();
      tell(fmt::format("skipped {}", cause.substr(0, cause.find('\n'))));
    }
  }
  std::stable_sort(runs.begin(), runs.end(),
                   [](const BenchRun& a, const BenchRun& b) { return a.date > b.date; });
  return runs;
}

}  // namespace

void prepare_history(const std::string& folder) {
  try {
    const AtomicFile never_committed(folder + "/trial");
  } catch (const std::system_error& error) {
    throw InputError(
        fmt::format("{}: cannot keep the history here: {}", printable(folder), error.code().message()));
  }
}

std::string add_to_history(const BenchRun& run, const std::string& folder) {
  const std::string json = run_json(run).document();
  std::string stamp = run.date;
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  // With a hash of its contents, no run can take another's name, even from another machine.
  const std::string path =
      fmt::format("{}/{}-{}-{:08x}.json", folder, stamp, run.backend, fingerprint(json) >> 32);
  write_file(path, json);
  return path;
}

std::vector<BenchRun> runs_named(const std::string& base, const std::string& history, const Warn& tell) {
  std::error_code missing;
  const bool is_folder = fs::is_directory(base, missing);
  if (!is_folder && fs::exists(base, missing)) return {read_run(base, read_document(base))};
  std::vector<BenchRun> runs = runs_in(is_folder ? base : history, tell);
  if (is_folder && runs.empty()) throw InputError(printable(base) + ": there is no run here to compare with");
  if (is_folder) return runs;

  const std::string hash = commit_named(base);
  const auto is_of_commit = [&](const BenchRun& run) {
    const std::string commit = run.commit.substr(0, run.commit.find('+'));
    return !commit.empty() &&
           (hash.empty() ? base.size() >= 4 && commit.starts_with(base) : hash.starts_with(commit));
  };
  std::erase_if(runs, std::not_fn(is_of_commit));
  // Runs with changed files measure the commit less well.
  std::stable_partition(runs.begin(), runs.end(),
                        [](const BenchRun& run) { return !run.commit.ends_with('+'); });
  if (runs.empty()) {
    throw InputError(fmt::format("--compare: {} is no file or folder, and no commit that has a run in {}",
                                 in_quotes(base), printable(history)));
  }
  return runs;
}

}  // namespace spmdcheck::detail
