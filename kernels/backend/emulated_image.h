// What the emulator is given to run.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spmdcheck::detail {

/// Folders of these names hold the copies of spmdcheck's own headers, and of sources that are not the user's
/// files. A source is known by its path below its folder.
inline constexpr std::string_view kHeadersFolder = "/spmdcheck-headers/";
inline constexpr std::string_view kSourcesFolder = "/spmdcheck-sources/";

/// By a kernel's symbol, the registers that ptxas gives each of its threads.
using RegisterCounts = std::vector<std::pair<std::string, uint32_t>>;

struct EmulatedImage {
  /// A shared library of the host code, or empty.
  std::string library;
  /// The PTX of each source file, in the order in which they were linked.
  std::vector<std::string> optimised;
  std::vector<std::string> unoptimised;
  std::vector<RegisterCounts> registers;
  /// Where CUDA's headers are, or Triton's own files.
  std::string toolkit;

  static void fields(auto& self, auto& visit) {
    visit(self.library, self.optimised, self.unoptimised, self.registers, self.toolkit);
  }
};

}  // namespace spmdcheck::detail
