// What the build puts inside the library, so that the program is one file that runs from anywhere.
#pragma once

#include <span>
#include <string_view>

namespace spmdcheck::detail {

struct Resource {
  std::string_view name;
  std::string_view bytes;
};

/// Empty if the build left it out.
inline std::string_view resource(std::string_view name, std::span<const Resource> among) {
  for (const Resource& each : among) {
    if (each.name == name) return each.bytes;
  }
  return {};
}

}  // namespace spmdcheck::detail
