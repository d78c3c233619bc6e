// A kernel's source files, from their text to a module.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spmdcheck::detail {

enum class Backend : uint8_t;

struct CompiledKernel {
  /// What a `Platform` is made from.
  std::string module;
  /// The integers that the files mention, which may be thresholds.
  std::vector<int64_t> numbers;
  /// Where `launch` is, if that is in the first file.
  int64_t line = 1;
};

struct SourceFile {
  std::string path;
  std::string text;
};

/// What goes with a user's first file.
struct CompileOptions {
  std::vector<std::string> more_sources = {};
  /// For nvcc, each a word: "-Iinclude", "-DTILE=32".
  std::vector<std::string> flags = {};

  static void fields(auto& self, auto& visit) { visit(self.more_sources, self.flags); }
};

// These throw InputError, with the compiler's own words, if a file is at fault.

SourceFile read_source(const std::string& path);

/// For the emulator, what was compiled before from the same contents is used again.
CompiledKernel compile_kernel(const std::string& path, Backend backend, const CompileOptions& options = {});

/// For the emulator, as if the file at the path had this text.
CompiledKernel compile_edited(const SourceFile& file, const CompileOptions& options);

/// The built-in CUDA kernels, for the emulator.
class BuiltinSources {
 public:
  BuiltinSources();

  const std::vector<SourceFile>& files() const { return files_; }
  /// With `edited` in place of the file of its path, if there is one.
  std::string module(const SourceFile& edited = {}) const;

 private:
  bool reads(const SourceFile& file, const std::string& path) const;

  std::vector<SourceFile> files_;
};

// A message from the emulator marks the lines of source that it names.

/// Each "file:line", sorted, once.
std::vector<std::string> lines_in(std::string_view message);
/// Without the marks.
std::string readable(std::string message);

// Where this machine keeps its compiler and NCCL. It need not be the one that built the program.

struct Toolchain {
  std::string_view nvcc;
  /// For a GPU; separated by spaces.
  std::string_view nvcc_link_flags;
};

const Toolchain& toolchain();

/// SPMDCHECK_PYTHON, or else python3. The Python package sets it to its own interpreter.
std::string& python_program();

/// SPMDCHECK_NVCC; or else the build's if it is here; or else the one on PATH, in CUDA_HOME or in
/// /usr/local/cuda; or else PyPI's, for that Python or where `make` installs it.
const std::optional<std::string>& find_nvcc();
/// Throws std::runtime_error, saying how to get one.
std::string nvcc();

/// SPMDCHECK_CXX, or else g++. nvcc compiles host code with it.
std::string host_compiler();

/// Empty if it is not set.
std::string environment_variable(const char* name);
/// The user's folder for spmdcheck's caches.
std::string cache_folder();

/// libnccl.so.2: under SPMDCHECK_NCCL, or else where pip put it, beside nvcc, or where the loader
/// looks. Throws std::runtime_error if SPMDCHECK_NCCL names a folder that lacks it.
const std::optional<std::string>& nccl_library();

/// A word, a number, a literal in quotes, or one mark of punctuation.
struct CppToken {
  std::string_view text;
  int64_t line;

  bool is_word() const;
  bool operator==(std::string_view other) const { return text == other; }
};

/// Comments and pragmas are left out.
std::vector<CppToken> cpp_tokens(std::string_view text);

}  // namespace spmdcheck::detail
