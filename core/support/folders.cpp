#include <algorithm>
#include <filesystem>
#include <set>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {

namespace fs = std::filesystem;

std::vector<std::string> files_under(const std::string& folder,
                                     const std::function<void(const std::string&, std::error_code)>& fail,
                                     std::string_view wanted) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  // In order of their names, so that a folder with two paths always goes by the same one.
  for (std::set<fs::path> waiting = {folder}; !waiting.empty();) {
    const fs::path current = waiting.extract(waiting.begin()).value();
    std::error_code error;
    if (const fs::path real = fs::canonical(current, error); !error && !seen.insert(real).second) continue;
    for (fs::directory_iterator at(current, error), end; !error && at != end; at.increment(error)) {
      const std::string name = at->path().filename();
      if (name.starts_with('.') && name != wanted) continue;
      std::error_code unreadable;
      const fs::file_status status = at->status(unreadable);
      if (unreadable) {
        fail(at->path(), unreadable);
      } else if (fs::is_directory(status)) {
        waiting.insert(at->path());
      } else {
        files.push_back(at->path());
      }
    }
    if (error) fail(current, error);
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::string likely_meant(const std::string& path) {
  constexpr size_t kMostSlips = 2;
  const auto without_digits = [](std::string name) {
    std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
    return name;
  };
  std::error_code ignored;
  fs::path meant;
  for (const fs::path& part : fs::path(path)) {
    fs::path next = meant / part;
    const std::string name = part;
    const bool is_missing = !fs::exists(next, ignored);
    for (fs::directory_iterator at(meant.empty() ? "." : meant, ignored), end; is_missing && at != end;
         at.increment(ignored)) {
      const std::string other = at->path().filename();
      // Folders that are numbered, as for the shards of a run, are no slips for each other.
      if (edit_distance(name, other) <= std::min(kMostSlips, name.size() / 4) &&
          without_digits(name) != without_digits(other))
        next = meant / other;
    }
    meant = next;
  }
  return fs::exists(meant, ignored) ? meant : "";
}

}  // namespace spmdcheck::detail
