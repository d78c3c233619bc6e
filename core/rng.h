#pragma once

#include <cstdint>

namespace spmdcheck {

/// SplitMix64. The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Rng {
 public:
  explicit Rng(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  /// Uniform in [0, n), for 0 < n <= 2^32.
  int64_t below(int64_t n) { return static_cast<int64_t>(((next() >> 32) * static_cast<uint64_t>(n)) >> 32); }
  /// Uniform in [lo, hi].
  int64_t between(int64_t lo, int64_t hi) { return lo + below(hi - lo + 1); }
  bool percent(int chance) { return below(100) < chance; }
  /// Uniform in [-1, 1).
  double signed_unit() { return static_cast<double>(static_cast<int64_t>(next())) * 0x1p-63; }

  template <class Range>
  const auto& one_of(const Range& items) {
    return items[below(static_cast<int64_t>(items.size()))];
  }

 private:
  uint64_t state_;
};

/// A seed for the stream named `key`, independent of its siblings.
inline uint64_t derive_seed(uint64_t seed, uint64_t key) { return Rng(Rng(seed).next() ^ key).next(); }

}  // namespace spmdcheck
