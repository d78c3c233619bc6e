#include <cfenv>
#include <cmath>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/props/compare/comparison.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {
namespace {

constexpr double kNudge = 0x1p-26;
constexpr int kRuns = 8;
/// After two runs, a difference this many times the tolerance cannot be down to nudges that happened to
/// cancel.
constexpr double kBeyondDoubt = 1e6;
constexpr double kNoiseFactor = 16;
/// Rounding leaves less than this fraction of the product of the inputs' magnitudes.
constexpr double kMostNoise = 0x1p-30;

/// An element that differs by more than its own last digits.
struct Suspect {
  int64_t at;
  double got;
  double wanted;
  /// The most that the two have moved, for each unit of relative change in the inputs.
  double sensitivity = 0;
  /// The most that they have moved when the oracle rounds another way. It shows terms that cancel inside the
  /// op.
  double noise = 0;
};

/// By the position of their comparison.
using Suspects = std::vector<std::vector<Suspect>>;

/// The relative error that rounding may leave in a double after a sum as long as the largest input; 0 if none
/// rounds.
double rounding_unit(const Case& c) {
  bool rounds = !c.op->copies || std::ranges::any_of(c.outputs, has_rounding_terms);
  int64_t longest = 0;
  for (const auto& input : c.inputs) {
    if (!input) continue;
    rounds |= has_rounding_terms(input->placements);
    longest = std::max(longest, numel(input->type.shape));
  }
  return rounds ? 0x1p-53 * static_cast<double>(256 + longest + rank_count(c.mesh)) : 0;
}

double excess(const Suspect& suspect, double unit) {
  const double difference = std::abs(suspect.got - suspect.wanted);
  const double tolerance =
      unit * (std::abs(suspect.wanted) + suspect.sensitivity) + kNoiseFactor * suspect.noise;
  return std::isfinite(difference) && tolerance > 0 ? difference / tolerance : HUGE_VAL;
}

void nudge(Tensor& tensor, Rng& rng) {
  if (!is_floating(tensor.dtype())) return;
  for (double& value : tensor.values<double>()) value *= 1 + kNudge * rng.signed_unit();
}

/// The whole inputs and each rank's pieces are nudged apart, so that terms which cancel are seen to.
void nudge_inputs(Case& c, Pieces& inputs, Rng& rng) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (auto& input = c.inputs[i]; input && input->values) nudge(*input->values, rng);
    for (Tensor& piece : inputs[i]) nudge(piece, rng);
  }
}

/// The suspects as another run gives them; or as they were, if it fails. `rng` nudges the outputs' terms.
Suspects rerun(const Case& c, const Pieces& inputs, Suspects suspects, int rounding, Rng* rng = nullptr) {
  const RoundingMode mode(rounding);
  Outputs dense;
  Pieces outputs;
  try {
    dense = dense_outputs(c);
  } catch (const OpError&) {
    return suspects;
  }
  if (run_ranks(c, inputs, dense, outputs) || shape_fault(c, dense, outputs)) return suspects;
  // Terms made from integers or attributes round too, though no nudge to an input reaches them.
  for (size_t o = 0; o < outputs.size() && rng != nullptr; ++o) {
    if (!has_rounding_terms(c.outputs[o])) continue;
    for (Tensor& term : outputs[o]) nudge(term, *rng);
  }
  size_t position = 0;
  for_each_comparison(c, dense, outputs, [&](const Comparison& comparison) {
    for (Suspect& suspect : suspects[position++]) {
      if (suspect.at < comparison.got.numel())
        suspect = {suspect.at, comparison.got.get(suspect.at), comparison.wanted.get(suspect.at)};
    }
  });
  return suspects;
}

/// Calls `f` with each suspect, and how far it moved from one run to another.
template <class F>
void for_each_move(Suspects& suspects, const Suspects& from, const Suspects& to, const F& f) {
  for (size_t position = 0; position < suspects.size(); ++position) {
    for (size_t i = 0; i < suspects[position].size(); ++i) {
      const Suspect& a = from[position][i];
      const Suspect& b = to[position][i];
      const double moved = std::abs(a.got - b.got) + std::abs(a.wanted - b.wanted);
      if (std::isfinite(moved)) f(suspects[position][i], moved);
    }
  }
}

/// The most noise that an element can have, whatever its own size.
double noise_ceiling(const Case& c) {
  double product = kMostNoise;
  for (const std::optional<Operand>& input : c.inputs) {
    double largest = 1;
    for (int64_t at = 0; input && input->values && at < input->values->numel(); ++at) {
      if (std::isfinite(input->values->get(at)))
        largest = std::max(largest, std::abs(input->values->get(at)));
    }
    product *= largest;
  }
  return product;
}

void measure_noise(const Case& c, const Pieces& inputs, Suspects& suspects, double ceiling) {
  const Suspects nearest = rerun(c, inputs, suspects, FE_TONEAREST);
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD}) {
    for_each_move(suspects, nearest, rerun(c, inputs, nearest, rounding),
                  [&](Suspect& suspect, double moved) {
                    if (moved <= ceiling) suspect.noise = std::max(suspect.noise, moved);
                  });
  }
}

/// The first comparison with a suspect that exceeds its tolerance `times` over, and `floor` too; and that
/// element.
std::optional<std::pair<size_t, int64_t>> first_beyond(const Suspects& suspects, double unit, double times,
                                                       double floor = 0) {
  for (size_t position = 0; position < suspects.size(); ++position) {
    for (const Suspect& suspect : suspects[position]) {
      if (excess(suspect, unit) > times && !(std::abs(suspect.got - suspect.wanted) <= floor))
        return std::pair(position, suspect.at);
    }
  }
  return std::nullopt;
}

}  // namespace

Outcome judge_differences(const Case& c, const Pieces& inputs, const Outputs& dense, const Pieces& outputs,
                          bool generated) {
  const double unit = rounding_unit(c);
  const bool has_terms = has_partial_input(c);
  Suspects suspects;
  std::optional<Outcome> certain;
  for_each_comparison(c, dense, outputs, [&](const Comparison& comparison) {
    const Tensor& got = comparison.got;
    const Tensor& wanted = comparison.wanted;
    suspects.emplace_back();
    for (int64_t at = next_difference(got, wanted); at >= 0 && !certain;
         at = next_difference(got, wanted, at + 1)) {
      const Suspect suspect{at, got.get(at), wanted.get(at)};
      // An infinity times terms of both signs, or times a zero term, is no fault of the rule.
      if (has_terms && comparison.rank < 0 && std::isinf(suspect.wanted) && std::isnan(suspect.got)) continue;
      if (unit == 0 || !is_floating(dense[comparison.output].dtype()))
        certain = wrong_value(c, comparison, at);
      if (excess(suspect, unit) > 1) suspects.back().push_back(suspect);
    }
  });
  if (certain) return *certain;

  Rng rng(0);
  std::optional<std::pair<size_t, int64_t>> guilty;
  const double ceiling = noise_ceiling(c);
  for (int run = 1; run <= kRuns && !guilty; ++run) {
    if (!first_beyond(suspects, unit, 1)) return {};
    Case nudged = c;
    Pieces pieces = inputs;
    nudge_inputs(nudged, pieces, rng);
    std::feclearexcept(FE_OVERFLOW | FE_UNDERFLOW);
    for_each_move(suspects, suspects, rerun(nudged, pieces, suspects, FE_TONEAREST, &rng),
                  [](Suspect& suspect, double moved) {
                    suspect.sensitivity = std::max(suspect.sensitivity, moved / kNudge);
                  });
    if (generated && std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) != 0)
      return {Status::skipped, "a step on the way overflows"};
    if (run >= 2) guilty = first_beyond(suspects, unit, kBeyondDoubt, ceiling);
    if (guilty || run < 2 || !first_beyond(suspects, unit, 1)) continue;
    run == 2 ? measure_noise(c, inputs, suspects, ceiling) : measure_noise(nudged, pieces, suspects, ceiling);
    if (run == kRuns) guilty = first_beyond(suspects, unit, 1);
  }
  Outcome outcome;
  size_t position = 0;
  for_each_comparison(c, dense, outputs, [&](const Comparison& comparison) {
    if (guilty && position++ == guilty->first) outcome = wrong_value(c, comparison, guilty->second);
  });
  return outcome;
}

}  // namespace spmdcheck::detail
