// From places in a kernel's module back to the lines of its source.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
