#pragma once

#include <string>
#include <string_view>

namespace spmdcheck::detail {

/// Turns preprocessed CUDA into C++ for the emulator, with every token left on its line: launches, shared
/// variables and `__global__` are all that need it. Throws InputError for what the emulator cannot run.
std::string rewrite_cuda(std::string_view preprocessed);

}  // namespace spmdcheck::detail
