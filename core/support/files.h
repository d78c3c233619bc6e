#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace spmdcheck::detail {

struct FileCloser {
  void operator()(std::FILE* file) const;
};
using File = std::unique_ptr<std::FILE, FileCloser>;

/// A file with no name, in TMPDIR, that vanishes when closed. Throws std::system_error.
File scratch_file();

/// A file in memory, which forked children share. It needs no room on any disk. Throws std::system_error.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {});
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// As std::system_error.
[[noreturn]] void throw_errno(const std::string& what);

/// All that an open file holds.
std::string contents_of(int file);
/// Empty if the file cannot be opened.
std::string contents_at(const std::string& path);
/// Throws std::system_error.
void write_to(int file, std::string_view bytes);

/// Throws std::system_error, naming `what`.
void write_all(std::FILE* file, std::string_view text, std::string_view what);
/// Appends the rest of `from`. Throws std::system_error, naming `what`.
void copy_rest(std::FILE* from, std::FILE* to, std::string_view what);

/// Less at the end of the file, or after an error.
std::string read_up_to(std::FILE* file, size_t most);

/// All the text of a file or a pipe, or of standard input for "-". Throws InputError.
std::string read_document(const std::string& path);

/// Throws InputError if writing `path` for this flag would lose something: a file that is there must be of
/// the same kind, which its start shows by holding `marker`, and none of the command's `inputs`.
void require_replaceable(std::string_view flag, const std::string& path, std::string_view kind,
                         std::string_view marker, const std::vector<std::string>& inputs = {});

/// A file that appears whole at `commit`, or not at all; or standard output for "-". Missing folders are
/// made. Throws std::system_error.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view text) { write_all(file_.get(), text, path_); }
  /// All that was written to a scratch file.
  void append(std::FILE* scratch);
  /// Unless `durably`, a power cut may yet lose it.
  void commit(bool durably = true);

 private:
  std::string path_;
  std::string draft_;
  File file_;
};

/// As an AtomicFile.
void write_file(const std::string& path, std::string_view text, bool durably = true);

/// All that is not a folder under `folder`, sorted. Links are followed, and each folder is read once. Hidden
/// files and folders are passed over, but for any named `wanted`. `fail` gets each path that cannot be read,
/// a link that leads nowhere among them.
std::vector<std::string> files_under(const std::string& folder,
                                     const std::function<void(const std::string&, std::error_code)>& fail,
                                     std::string_view wanted = {});

/// For a path that does not exist: one that does, and that differs by a slip of the fingers. Or empty.
std::string likely_meant(const std::string& path);

}  // namespace spmdcheck::detail
