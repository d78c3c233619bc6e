#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "spmdcheck/props/case.h"

namespace spmdcheck {

/// The cases that one rule applies to, for a driver of your own. Copies share their state, which never
/// changes.
class CaseGenerator {
 public:
  /// A case, and the way back to the choices that made it.
  class Sample {
   public:
    Case get() const;
    /// Smaller cases that the rule still applies to, the smallest edits last.
    std::vector<Sample> simpler() const;

   private:
    friend class CaseGenerator;
    struct Data;
    explicit Sample(std::shared_ptr<const Data> data) : data_(std::move(data)) {}
    std::shared_ptr<const Data> data_;
  };

  /// The rule is used on each of `axes` mesh axes. Throws InputError unless the text is one rule.
  explicit CaseGenerator(std::string_view rule, int axes = 1, Split split = Split::chunk);

  /// The case that `choices` lead to, if the rule applies to it. `value_seed` picks the values.
  std::optional<Case> draw(Choices& choices, uint64_t value_seed) const;

  /// A case found by steering towards the guard, as `spmdcheck check` does; nothing if none turns up.
  std::optional<Sample> search(uint64_t seed) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Small values of mixed styles that the dtype holds exactly.
Tensor random_tensor(const TensorType& type, uint64_t seed);

/// 1 to `max_axes` axes, and at most 64 ranks.
Mesh draw_mesh(Choices& choices, int max_axes = kMaxAxes);

/// Any placements that a tensor of this type can be split by.
Placements draw_placements(Choices& choices, const TensorType& type, const Mesh& mesh);

}  // namespace spmdcheck
