#pragma once

#include "spmdcheck/fuzz/mutate/mutation.h"
#include "spmdcheck/kernels/source/compile.h"

namespace spmdcheck::detail {

/// One alteration to a function that runs on the device. Lines keep their numbers.
struct KernelEdit {
  Mutant mutant;
  size_t offset;
  size_t length;
  std::string replacement;
  /// Of the function.
  int64_t first_line;
  int64_t last_line;

  std::string applied_to(std::string text) const { return text.replace(offset, length, replacement); }
};

std::vector<KernelEdit> edits_of(const SourceFile& file);

}  // namespace spmdcheck::detail
