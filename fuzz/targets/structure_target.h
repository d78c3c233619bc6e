#pragma once

#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/props/shrink/shrink.h"

namespace spmdcheck::detail {

/// What the targets of rules and of kernels share: an input is a structure in the space of some rules.
class StructureTarget : public Target {
 public:
  InputResult run(std::string_view input, const Features& features) final;
  std::string fresh(size_t subject, Rng& rng) final;
  std::string mutated(std::string_view bytes, Rng& rng) final;
  std::vector<std::string> simpler(std::string_view bytes) final;
  size_t show(std::string_view input, Result& result) final;

 protected:
  struct Subject {
    /// With its one rule.
    Space space;
    /// Whether it may share a mesh with others that may.
    bool combines = true;
    int64_t most_footprint = kLargestFootprint;
    /// Made when first needed.
    std::unique_ptr<GuardSampler> sampler = {};
  };

  StructureTarget(const TargetSpec& spec, const std::vector<uint8_t>& closed) : keys_(spec, closed) {}

  /// Fills in the values.
  virtual const Case& fill(ValueGenerator& generator, uint64_t seed) const = 0;
  /// Runs `attempt.instance`, and sets its outcome. Sets the cause of a failure, and may blame another
  /// subject.
  virtual void examine(Attempt& attempt, const Features& features, InputResult& tried) = 0;

  /// Tells how near the case that is being examined came to a tie in some comparison.
  void note_gap(uint32_t comparison, uint64_t gap, const Attempt& attempt);

  /// With its values, if its rules apply.
  Attempt attempt_of(std::string_view input);
  size_t subject_of(const Rule& rule) const;
  const GuardSampler& sampler_of(size_t subject);

  /// For the subclass to fill, in the order of the spec.
  std::vector<Subject> subjects;
  /// Numbers to try as sizes, besides those of the guard.
  std::vector<double> numbers;

 private:
  /// The nearest that any case has come. libFuzzer would pick it no more often than a thousand others.
  struct Foothold {
    uint64_t gap;
    TapeInput input;
    int tries = 0;
    /// The step that last brought it nearer, and by how much it moved; 0 if nothing has.
    size_t lever = 0;
    int64_t move = 0;
  };

  std::optional<std::string> climb(Rng& rng);
  Attempt structure_of(const TapeInput& input, RandomChoices* fresh = nullptr) const;
  void pick_partners(TapeInput& input, Rng& rng) const;

  SubjectKeys keys_;
  std::map<uint32_t, Foothold> footholds_;
};

}  // namespace spmdcheck::detail
