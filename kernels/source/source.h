// A user's kernel file, from its text to a module.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spmdcheck::detail {

enum class Backend : uint8_t;

struct CompiledKernel {
  /// The image of a shared library.
  std::string module;
  /// The integers that the file mentions, which may be thresholds.
  std::vector<int64_t> numbers;
  /// Where `launch` is.
  int64_t line = 1;
};

struct SourceFile {
  std::string path;
  std::string text;
};

// These throw InputError, with the compiler's own words, if a file is at fault.

SourceFile read_source(const std::string& path);

CompiledKernel compile_kernel(const std::string& path, Backend backend);

/// For the emulator, as if the file at the path had this text.
CompiledKernel compile_edited(const SourceFile& file);

/// The object code, for the emulator, of one of some files that include only each other and our headers.
std::string compile_object(const std::vector<SourceFile>& files, const std::string& path);
std::string link_objects(const std::vector<std::string>& objects);

// From places in a kernel's module back to the lines of its source.

/// "file:line" of a place, and then of each call that it was inlined at. Empty if the module does not say.
using Frames = std::vector<std::string>;

/// The `debug_info` module exports this as "spmdcheck_frames".
using FindFrames = void(std::string_view module, const std::vector<uint32_t>& places,
                        std::vector<Frames>& frames);

/// The places that a message names, sorted, each once.
std::vector<uint32_t> places_in(std::string_view message);

class SourceLines {
 public:
  /// The image must outlive this.
  explicit SourceLines(std::string_view module) : module_(module) {}

  std::vector<Frames> frames_of(const std::vector<uint32_t>& places) const;
  /// The user's own "file:line" for each place in a message, sorted, each once.
  std::vector<std::string> lines_in(std::string_view message) const;
  /// With that in place of each place.
  std::string readable(std::string message) const;

 private:
  std::string own_line(uint32_t place) const;

  std::string_view module_;
};

// Where this machine keeps its compilers and NCCL. It need not be the one that built the program.

/// How the built-in kernels were compiled, and so how a user's are. Flags are separated by spaces.
struct Toolchain {
  std::string_view compiler;
  std::string_view preprocess_flags;
  std::string_view compile_flags;
  std::string_view link_flags;
  std::string_view nvcc;
  std::string_view nvcc_link_flags;
};

const Toolchain& toolchain();

/// SPMDCHECK_CXX, or else the build's if it is here, or else g++ on PATH.
std::string emulator_compiler();
/// SPMDCHECK_NVCC, or else the build's if it is here, or else the one on PATH, in CUDA_HOME or in
/// /usr/local/cuda.
std::string nvcc();

/// libnccl.so.2: under SPMDCHECK_NCCL, or else where pip put it for python3, beside nvcc, or where the loader
/// looks. Throws std::runtime_error if SPMDCHECK_NCCL names a folder that lacks it.
const std::optional<std::string>& nccl_library();

/// A word, a number, a literal in quotes, or one mark of punctuation.
struct CppToken {
  std::string_view text;
  /// As the preprocessor's line markers give them.
  std::string_view file;
  int64_t line;
  bool in_system_header;

  bool is_word() const;
  bool operator==(std::string_view other) const { return text == other; }
};

/// Of C++, before or after preprocessing. Comments are left out, and so are line markers and pragmas.
std::vector<CppToken> cpp_tokens(std::string_view text);

/// Turns preprocessed CUDA into C++ for the emulator, with every token left on its line: launches, shared
/// variables and `__global__` are all that need it. Throws InputError for what the emulator cannot run.
std::string rewrite_cuda(std::string_view preprocessed);

}  // namespace spmdcheck::detail
