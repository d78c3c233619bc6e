#include <fmt/core.h>

#include <charconv>
#include <filesystem>
#include <set>

#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

/// `at` is where its marker begins.
uint32_t place_at(std::string_view message, size_t at) {
  uint32_t place = 0;
  std::from_chars(message.data() + at + 1, message.data() + message.size(), place, 16);
  return place;
}

bool is_users(const std::string& line) {
  const auto has = [&](const char* part) { return line.find(part) != std::string::npos; };
  return !has("/spmdcheck/emulat") && !has("/include/spmdcheck/") && !has("/emulator/") &&
         !line.starts_with("/usr/include/");
}

}  // namespace

std::vector<uint32_t> places_in(std::string_view message) {
  std::set<uint32_t> places;
  for (size_t at = 0; (at = message.find(kPlaceBegins, at)) != std::string::npos; ++at)
    places.insert(place_at(message, at));
  return {places.begin(), places.end()};
}

std::vector<Frames> SourceLines::frames_of(const std::vector<uint32_t>& places) const {
  std::vector<Frames> frames(places.size());
  frame_finder()(module_, places, frames);
  return frames;
}

std::string SourceLines::own_line(uint32_t place) const {
  const Frames frames = frames_of({place})[0];
  if (frames.empty()) return fmt::format("offset {:#x}", place);
  std::string line = *std::find_if(frames.begin(), frames.end() - 1, is_users);
  const std::string here = std::filesystem::current_path().string() + "/";
  if (line.starts_with(here)) line.erase(0, here.size());
  while (line.starts_with("./")) line.erase(0, 2);
  return line;
}

std::vector<std::string> SourceLines::lines_in(std::string_view message) const {
  std::set<std::string> lines;
  for (const uint32_t place : places_in(message)) lines.insert(own_line(place));
  return {lines.begin(), lines.end()};
}

std::string SourceLines::readable(std::string message) const {
  for (size_t at = 0; (at = message.find(kPlaceBegins, at)) != std::string::npos;) {
    const std::string line = own_line(place_at(message, at));
    message.replace(at, std::min(message.find(kPlaceEnds, at), message.size()) + 1 - at, line);
    at += line.size();
  }
  return message;
}

}  // namespace spmdcheck::detail
