// What a kernel gave. A result keeps that only as the text of `kernel_table`, so it is read back from there.
#pragma once

#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

/// It lacks whatever the table leaves out: the outputs of a kernel that did not finish, and most large ones.
struct PrintedOutput {
  std::optional<Tensor> whole;
  /// For each rank, or for none.
  std::vector<std::optional<Tensor>> pieces;
};

PrintedOutput printed_output(const Counterexample& example, size_t output, const Tensor& expected);

}  // namespace spmdcheck::detail
