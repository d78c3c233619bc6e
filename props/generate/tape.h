#pragma once

#include <vector>

#include "spmdcheck/props/drivers.h"

namespace spmdcheck::detail {

struct Step {
  Choice choice;
  int64_t value;
};

/// The choices that made a case. Any edit of it still gives a call that the op allows.
using Tape = std::vector<Step>;

/// Answers from one tape, and records on another. What the first lacks comes from `fresh`, or is the
/// simplest.
class Replay final : public Choices {
 public:
  Replay(const Tape& from, Tape& to, std::span<const double> mentioned, RandomChoices* fresh);

  int64_t pick(const Choice& choice) override;
  std::span<const double> mentioned() const override { return mentioned_; }

 private:
  const Tape& from_;
  Tape& to_;
  std::span<const double> mentioned_;
  RandomChoices* fresh_;
  size_t at_ = 0;
};

/// Whether a choice sets how large a tensor is.
inline bool is_extent(const Choice& choice) {
  return choice.kind == ChoiceKind::size || choice.kind == ChoiceKind::slack;
}

/// Whether near values of a choice give like calls, as those of an option do not.
inline bool is_quantity(const Choice& choice) {
  return is_extent(choice) || choice.kind == ChoiceKind::count || choice.kind == ChoiceKind::integer;
}

/// Where the sizes of dims are.
std::vector<size_t> sizes_on(const Tape& tape);

/// Changes one step at random: to a neighbour, by a leap, to a number mentioned, or to another step's value.
void mutate(Tape& tape, size_t at, std::span<const double> mentioned, Rng& rng);

/// Tapes that are one edit away and likely to be smaller, the boldest edits first.
std::vector<Tape> simpler_tapes(const Tape& tape);

/// How far the choices are from the simplest.
int64_t complexity(const Tape& tape);

}  // namespace spmdcheck::detail
