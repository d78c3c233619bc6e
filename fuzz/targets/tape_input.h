// The inputs of every target but the parsers. docs/fuzzing.md has their format, which corpora depend on.
#pragma once

#include "spmdcheck/fuzz/targets/target.h"
#include "spmdcheck/props/generate/tape.h"

namespace spmdcheck::detail {

struct TapeInput {
  /// The subject's key, and then those of the rules on up to two earlier mesh axes; 0 for none.
  std::array<uint32_t, 3> keys = {};
  uint64_t value_seed = 0;
  /// Its steps lack their ranges until it has been replayed.
  Tape tape = {};
};

TapeInput decoded(std::string_view bytes);
std::string encoded(const TapeInput& input);

/// Inputs name a subject by its text, so that they keep their meaning when a file's lines move.
class SubjectKeys {
 public:
  SubjectKeys(const TargetSpec& spec, std::vector<uint8_t> closed);

  uint32_t key_of(size_t subject) const { return keys_[subject]; }
  /// The key of a subject that is gone stands for some other.
  size_t subject_of(uint32_t key) const;
  bool is_open(size_t subject) const { return closed_[subject] == 0; }
  size_t any_open(Rng& rng) const { return rng.one_of(open_); }

 private:
  std::vector<uint32_t> keys_;
  std::vector<uint8_t> closed_;
  std::vector<size_t> open_;
};

/// Edits a few steps of a tape that has been replayed, or drops some for a replay to draw again.
void stir(Tape& tape, std::span<const double> mentioned, Rng& rng);

/// The input with each of `simpler_tapes`; its tape must have been replayed.
std::vector<std::string> simpler_inputs(TapeInput input);

}  // namespace spmdcheck::detail
