#pragma once

#include <functional>
#include <span>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/oracles/choices.h"

namespace spmdcheck {

/// Random choices for one call, weighted towards small tensors with awkward sizes.
class RandomChoices final : public Choices {
 public:
  /// `mentioned` are numbers to try at times, and must outlive this.
  explicit RandomChoices(uint64_t seed, std::span<const double> mentioned = {});

  int64_t pick(const Choice& choice) override;
  std::span<const double> mentioned() const override { return mentioned_; }

 private:
  int64_t draw(const Choice& choice);
  int64_t draw_size();
  int64_t near_mentioned();

  Rng rng_;
  std::span<const double> mentioned_;
  bool roomy_;
  bool same_sizes_;
  int64_t ranks_;
  bool ranks_given_ = false;
  int64_t ndim_ = 1;
};

/// Choices read from a fuzzer's input. Past its end, every choice is the simplest.
class ByteChoices final : public Choices {
 public:
  explicit ByteChoices(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  int64_t pick(const Choice& choice) override;

 private:
  std::span<const uint8_t> bytes_;
};

struct Bounds {
  int ndim = 2;
  /// The largest size, difference of sizes, or magnitude of any other integer.
  int64_t size = 3;
  int ranks = 4;
};

/// Calls `draw` once for every sequence of choices within the bounds, and returns how many there were.
int64_t enumerate_choices(const Bounds& bounds, const std::function<void(Choices&)>& draw);

}  // namespace spmdcheck
