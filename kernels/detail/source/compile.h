// A user's kernel file, from its text to a module, and from places in the module back to its lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/kernels/detail/run/job.h"

namespace spmdcheck::detail {

struct CompiledKernel {
  /// The image of a shared library.
  std::string module;
  /// The integers that the file mentions, which may be thresholds.
  std::vector<int64_t> numbers;
  /// Where `launch` is.
  int64_t line = 1;
};

/// Throws InputError, with the compiler's own words, if the file is at fault.
CompiledKernel compile_kernel(const std::string& path, Backend backend);

/// Puts "file:line" for each place in a message.
std::string with_source_lines(std::string message, std::string_view module);

}  // namespace spmdcheck::detail
