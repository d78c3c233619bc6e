#include "spmdcheck/fuzz/campaign/corpus.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchName = "spmdcheck-fuzz-";

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    names.push_back(entry->path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

/// libFuzzer names an entry by its SHA-1. Any other file is a user's, and stays.
bool is_entry(std::string_view name) {
  return name.size() == 40 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Memory comes first, so that a full disk does not stop the fuzzers.
std::vector<std::string> scratch_roots() {
  std::error_code ignored;
  return {"/dev/shm", fs::temp_directory_path(ignored)};
}

std::string make_scratch() {
  for (const std::string& root : scratch_roots()) {
    std::string path = fmt::format("{}/{}XXXXXX", root, kScratchName);
    std::error_code error;
    if (mkdtemp(path.data()) == nullptr) continue;
    if (fs::create_directory(path + "/new", error) && fs::create_directory(path + "/kept", error))
      return path;
    fs::remove_all(path, error);
  }
  throw std::system_error(errno, std::generic_category(),
                          "cannot make a scratch folder in /dev/shm or TMPDIR");
}

/// Old enough that whoever made it has had time to lock it, or to rename it.
bool is_stale(const std::string& path) {
  std::error_code error;
  const auto written = fs::last_write_time(path, error);
  return !error && fs::file_time_type::clock::now() - written > std::chrono::minutes(1);
}

}  // namespace

FolderLock::FolderLock(const std::string& folder)
    : file_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (file_ >= 0 && flock(file_, LOCK_EX | LOCK_NB) != 0) close(std::exchange(file_, -1));
}

FolderLock::~FolderLock() {
  if (file_ < 0) return;
  flock(file_, LOCK_UN);  // A forked child may hold the descriptor too.
  close(file_);
}

Corpus::Corpus(std::string root, std::function<void(const std::string&)> warn)
    : root_(std::move(root)), warn_(std::move(warn)) {
  std::error_code error;
  fs::create_directories(root_, error);
  if (error == std::errc::not_a_directory || error == std::errc::file_exists)
    throw InputError(printable(root_) + ": the corpus must be a folder");
  // What a campaign that was killed left behind.
  for (const std::string& folder : scratch_roots()) {
    for (const std::string& name : names_in(folder)) {
      const std::string path = fs::path(folder) / name;
      if (name.starts_with(kScratchName) && is_stale(path) && FolderLock(path)) fs::remove_all(path, error);
    }
  }
}

void Corpus::write(const std::string& path, std::string_view bytes, bool durably) {
  try {
    if (fs::exists(path)) return;
    write_file(path, bytes, durably);
    is_writable_ = true;
  } catch (const std::system_error& error) {
    is_writable_ = false;
    if (warn_)
      std::exchange(warn_, nullptr)(error.what() + std::string("; the campaign goes on without saving it"));
  }
}

int64_t Corpus::size_of(const std::string& target) const {
  return std::ssize(names_in(root_ + "/" + target));
}

void Corpus::add(const std::string& target, const std::vector<CorpusEntry>& entries) {
  for (const CorpusEntry& entry : entries) write(fs::path(root_) / target / entry.name, entry.bytes, false);
}

std::vector<std::string> Corpus::failed_inputs(const std::string& target) const {
  const fs::path folder = fs::path(root_) / "findings" / target;
  std::vector<std::string> inputs;
  for (const std::string& name : names_in(folder)) {
    if (!name.ends_with(".tmp")) inputs.push_back(contents_at(folder / name));
  }
  return inputs;
}

std::string Corpus::failed_path(const std::string& target, const std::string& input) const {
  return fmt::format("{}/findings/{}/{:016x}", root_, target, fingerprint(input));
}

void Corpus::add_failed_input(const std::string& target, const std::string& input) {
  write(failed_path(target, input), input, true);
}

void Corpus::drop_failed_input(const std::string& target, const std::string& input) const {
  unlink(failed_path(target, input).c_str());
}

Corpus::Loan::Loan(const Corpus& corpus, const std::string& target)
    : folder_(fs::absolute(corpus.root_) / target),
      scratch_(make_scratch()),
      scratch_lock_(scratch_),
      pruning_lock_(folder_),
      lent_(names_in(folder_)) {}

Corpus::Loan::~Loan() {
  std::error_code ignored;
  fs::remove_all(scratch_, ignored);
}

std::vector<std::string> Corpus::Loan::arguments() const {
  std::vector<std::string> words = {"-features_dir=" + scratch_ + "/kept",
                                    "-artifact_prefix=" + scratch_ + "/", scratch_ + "/new"};
  if (!lent_.empty()) words.push_back(folder_);
  return words;
}

std::vector<CorpusEntry> Corpus::Loan::new_entries() const {
  std::vector<CorpusEntry> entries;
  for (const std::string& name : names_in(scratch_ + "/new")) {
    if (std::string bytes = contents_at(scratch_ + "/new/" + name); is_entry(name) && !bytes.empty())
      entries.push_back({name, std::move(bytes)});
  }
  return entries;
}

void Corpus::Loan::prune() const {
  // libFuzzer leaves a file in -features_dir for each input that it keeps, unless there is no room.
  const std::vector<std::string> kept = names_in(scratch_ + "/kept");
  std::error_code error;
  if (!pruning_lock_ || kept.empty() || fs::space(scratch_, error).available < (1 << 20) || error) return;
  for (const std::string& name : lent_) {
    const std::string path = fs::path(folder_) / name;
    const bool is_draft =
        name.ends_with(".tmp") && is_entry(name.substr(0, name.find('.'))) && is_stale(path);
    if (is_draft || (is_entry(name) && !std::binary_search(kept.begin(), kept.end(), name)))
      fs::remove(path, error);
  }
}

}  // namespace spmdcheck::detail
