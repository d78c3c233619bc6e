// A user's kernel file, from its text to a module.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/kernels/run/job.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
