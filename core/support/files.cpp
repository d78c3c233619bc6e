#include "spmdcheck/core/support/files.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view action, std::string_view what) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(),
                          fmt::format("cannot {} {}", action, printable(what)));
}

}  // namespace

void FileCloser::operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }

File scratch_file() {
  std::string path = fs::temp_directory_path() / "spmdcheck-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) fail("create", path);
  unlink(path.c_str());
  File file(fdopen(descriptor, "w+b"));
  if (!file) fail("open", path);
  return file;
}

MemoryFile::MemoryFile(std::string_view contents) : descriptor_(memfd_create("spmdcheck", MFD_CLOEXEC)) {
  if (descriptor_ < 0) throw_errno("cannot make a file in memory");
  write_to(descriptor_, contents);
}

MemoryFile::~MemoryFile() { close(descriptor_); }

void throw_errno(const std::string& what) { throw std::system_error(errno, std::generic_category(), what); }

std::string contents_of(int file) {
  std::string text;
  std::array<char, 1 << 16> block;
  for (ssize_t count = 0; (count = pread(file, block.data(), block.size(), std::ssize(text))) > 0;)
    text.append(block.data(), count);
  return text;
}

std::string contents_at(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  return file ? contents_of(fileno(file.get())) : "";
}

void write_to(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_errno("cannot write");
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void write_all(std::FILE* file, std::string_view text, std::string_view what) {
  if (!text.empty() && std::fwrite(text.data(), 1, text.size(), file) != text.size()) fail("write", what);
}

void copy_rest(std::FILE* from, std::FILE* to, std::string_view what) {
  std::array<char, 1 << 16> block{};
  while (std::feof(from) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), from);
    if (std::ferror(from) != 0) fail("copy", what);
    write_all(to, {block.data(), count}, what);
  }
  if (std::fflush(to) != 0) fail("write", what);
}

std::string read_document(const std::string& path) {
  constexpr size_t kMostBytes = size_t{256} << 20;
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rbe"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  std::string text = file != nullptr ? read_up_to(file, kMostBytes + 1) : "";
  if (file == nullptr || std::ferror(file) != 0)
    throw InputError(printable(path) + ": cannot read it: " + std::generic_category().message(errno));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw InputError(printable(path) + ":1:1: this file is UTF-16; save it as UTF-8");
  if (text.size() > kMostBytes) throw InputError(printable(path) + ":1:1: past the limit of 256 MiB a file");
  return text;
}

void require_replaceable(std::string_view flag, const std::string& path, std::string_view kind,
                         std::string_view marker, const std::vector<std::string>& inputs) {
  constexpr std::array kInputEndings = {".rules", ".jsonl", ".json", ".cu", ".cuh", ".py"};
  std::error_code ignored;
  if (path == "-") return;
  if (fs::is_directory(path, ignored))
    throw InputError(
        fmt::format("spmdcheck: {}: expected a file's name, and {} is a folder", flag, printable(path)));
  if (!fs::is_regular_file(path, ignored)) return;
  if (std::ranges::any_of(inputs,
                          [&](const std::string& input) { return fs::equivalent(path, input, ignored); }))
    throw InputError(
        fmt::format("spmdcheck: {} would overwrite {}, which is an input", flag, printable(path)));
  const File file(std::fopen(path.c_str(), "rbe"));
  const std::string head = file ? read_up_to(file.get(), 1024) : "";
  // An empty file may have been made to be written, as by mktemp.
  const bool is_blank = fs::is_empty(path, ignored) && std::count(kInputEndings.begin(), kInputEndings.end(),
                                                                  fs::path(path).extension()) == 0;
  if (is_blank || head.find(marker) != std::string_view::npos) return;
  throw InputError(
      fmt::format("spmdcheck: {} would overwrite {}, which is not {}; name another file, or remove it first",
                  flag, printable(path), kind));
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  if (path_ == "-") {
    path_ = "standard output";
    const int copy = std::fflush(stdout) == 0 ? dup(STDOUT_FILENO) : -1;
    if (copy >= 0) file_.reset(fdopen(copy, "wb"));
    if (!file_) fail("write", path_);
    return;
  }
  std::error_code ignored;  // Opening the file reports what these would.
  fs::create_directories(fs::path(path_).parent_path(), ignored);
  const fs::file_status status = fs::status(path_, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    file_.reset(std::fopen(path_.c_str(), "wb"));  // A rename would replace the device or pipe itself.
  } else {
    if (fs::exists(status) && fs::is_symlink(path_, ignored)) path_ = fs::canonical(path_);
    draft_ = fmt::format("{}.{:08x}.tmp", path_, std::random_device()());
    file_.reset(std::fopen(draft_.c_str(), "wbx"));
  }
  if (!file_) fail("write", path_);
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::append(std::FILE* scratch) {
  if (std::fseek(scratch, 0, SEEK_SET) != 0) fail("write", "a scratch file");
  copy_rest(scratch, file_.get(), path_);
}

void AtomicFile::commit(bool durably) {
  if (std::fflush(file_.get()) != 0) fail("write", path_);
  if (draft_.empty()) return;
  if ((durably && fsync(fileno(file_.get())) != 0) || std::rename(draft_.c_str(), path_.c_str()) != 0)
    fail("write", path_);
  draft_.clear();
}

void write_file(const std::string& path, std::string_view text, bool durably) {
  AtomicFile file(path);
  file.write(text);
  file.commit(durably);
}

std::string read_up_to(std::FILE* file, size_t most) {
  constexpr size_t kBlock = 1 << 16;
  std::string text;
  while (text.size() < most && std::feof(file) == 0 && std::ferror(file) == 0) {
    const size_t old = text.size();
    text.resize(std::min(old + kBlock, most));
    text.resize(old + std::fread(&text[old], 1, text.size() - old, file));
  }
  return text;
}

}  // namespace spmdcheck::detail
