// The steps of a compilation by nvcc.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "spmdcheck/kernels/backend/emulated_image.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {

/// A temporary folder, which starts with the headers that kernels include.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }
  /// Returns its path.
  std::string write(std::string_view name, std::string_view text) const;
  /// "include" has spmdcheck's own, and "emulator" those for the emulator alone.
  std::string headers(std::string_view name) const;
  /// For a source that is known by `path`, and is not the file there.
  std::string write_source(std::string_view path, std::string_view text) const;

 private:
  std::string path_;
};

/// With the flags that every compilation gets. Throws InputError with what it printed.
void run_nvcc(std::vector<std::string> words);

/// One source file, compiled for the emulator.
struct CompiledUnit {
  std::string object;
  std::string optimised;
  std::string unoptimised;
  RegisterCounts registers;
  /// Every file that it read outside the scratch folder, with the fingerprint of its contents.
  std::vector<std::pair<std::string, uint64_t>> inputs;

  static void fields(auto& self, auto& visit) {
    visit(self.object, self.optimised, self.unoptimised, self.registers, self.inputs);
  }
};

CompiledUnit compile_unit(const ScratchFolder& folder, const std::string& source,
                          const std::vector<std::string>& asked);

/// A packed `EmulatedImage`. `entry` is a symbol that one of them must define.
std::string link_units(const ScratchFolder& folder, std::vector<CompiledUnit> units,
                       const std::string& entry);

/// What `compile` gave before for this key, with this nvcc and these headers, if every file that it read is
/// unchanged. Processes that want the same key take turns, so only the first compiles it.
CompiledUnit cached_unit(const std::string& key, const std::function<CompiledUnit()>& compile);

}  // namespace spmdcheck::detail
