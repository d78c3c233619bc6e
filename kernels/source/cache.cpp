// Compiled units, kept in the user's cache by what they were made from.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/compilation.h"

namespace spmdcheck::detail {
namespace {

/// Raise it when `compile_unit` changes what it makes.
constexpr uint64_t kCacheFormat = 2;
constexpr uintmax_t kMostCacheBytes = uintmax_t{1} << 30;

/// Of all that a compilation depends on besides its own files and flags.
uint64_t tools_fingerprint() {
  static const uint64_t kFingerprint = [] {
    uint64_t hash = kCacheFormat;
    for (const std::string& tool : {nvcc(), host_compiler()})
      hash = derive_seed(hash, fingerprint(tool + run_program({tool, "--version"}).output));
    for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"})
      hash = derive_seed(hash, fingerprint(environment_variable(name)));
    for (const Resource& each : resources()) {
      if (each.name.ends_with(".h")) hash = derive_seed(hash, fingerprint(each.bytes));
    }
    return hash;
  }();
  return kFingerprint;
}

/// An entry starts with the fingerprint of the rest, so one that was damaged is compiled again.
std::optional<CompiledUnit> unit_in(const std::string& entry) {
  const std::string_view rest = std::string_view(entry).substr(std::min(entry.size(), sizeof(uint64_t)));
  if (!entry.starts_with(packed_text(fingerprint(rest)))) return std::nullopt;
  auto unit = unpacked_text<CompiledUnit>(rest);
  const auto is_unchanged = [](const auto& input) {
    return fingerprint(contents_at(input.first)) == input.second;
  };
  return std::ranges::all_of(unit.inputs, is_unchanged) ? std::optional(std::move(unit)) : std::nullopt;
}

/// The entries that were used longest ago go first.
void trim(const std::filesystem::path& folder) {
  std::vector<std::pair<std::filesystem::file_time_type, std::filesystem::path>> entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    entries.emplace_back(entry.last_write_time(), entry);
  std::ranges::sort(entries, std::greater());
  uintmax_t bytes = 0;
  for (const auto& [time, path] : entries) {
    bytes += std::filesystem::file_size(path);
    if (bytes > kMostCacheBytes) std::filesystem::remove(path);
  }
}

}  // namespace

CompiledUnit cached_unit(const std::string& key, const std::function<CompiledUnit()>& compile) {
  const std::string folder = cache_folder() + "/kernels";
  const std::string path =
      fmt::format("{}/{:016x}", folder, derive_seed(tools_fingerprint(), fingerprint(key)));
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const File lock(std::fopen((path + ".lock").c_str(), "we"));
  if (lock) flock(fileno(lock.get()), LOCK_EX);
  if (std::optional<CompiledUnit> unit = unit_in(contents_at(path))) {
    std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
    return std::move(*unit);
  }
  CompiledUnit unit = compile();
  try {
    const std::string packed = packed_text(unit);
    write_file(path, packed_text(fingerprint(packed)) + packed, /*durably=*/false);
    trim(folder);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the next run compiles it again
  }
  return unit;
}

}  // namespace spmdcheck::detail
