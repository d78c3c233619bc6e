#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

int64_t find_usable_bytes() {
  int64_t least = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) least = std::min(least, limit);
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur < static_cast<rlim_t>(least)) {
      least = static_cast<int64_t>(limit.rlim_cur);
    }
  }
  return least;
}

}  // namespace

int64_t footprint(const Shape& shape, const Mesh& mesh, const Placements& placements) {
  return volume(shape) * (1 + std::min<int64_t>(holder_count({mesh, placements}), kMaxRanks));
}

int64_t footprint(const Claim& claim) {
  int64_t total = 0;
  for (const auto& input : claim.inputs)
    total += input ? footprint(input->type.shape, claim.mesh, input->placements) : 0;
  return total;
}

// Inputs, outputs, their assembly, and the nudged copies that measure rounding: 8 bytes an element in each.
int64_t peak_bytes(int64_t footprint) { return footprint * 8 * 6; }

int64_t usable_bytes() {
  static const int64_t bytes = find_usable_bytes();
  return bytes;
}

}  // namespace spmdcheck::detail
