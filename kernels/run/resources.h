// What the build puts inside the library, so that the program is one file that runs from anywhere.
#pragma once

#include <span>
#include <string_view>

namespace spmdcheck::detail {

struct Resource {
  std::string_view name;
  std::string_view bytes;
};

/// Modules by their names; by their paths, the headers that kernels need and the built-in kernels' sources.
std::span<const Resource> resources();

/// Empty if the build left it out.
inline std::string_view resource(std::string_view name, std::span<const Resource> among = resources()) {
  for (const Resource& each : among) {
    if (each.name == name) return each.bytes;
  }
  return {};
}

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

}  // namespace spmdcheck::detail
