#include <cmath>

#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/compare/comparison.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {
namespace {

/// On values up to the first, with results up to the second, terms are moved apart by the third.
constexpr double kSmall = 4;
constexpr double kModestResult = 1e9;
constexpr double kOrdinary = 1000;

/// NaN counts as infinite.
double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (int64_t at = 0; at < tensor.numel(); ++at)
    largest = std::isnan(tensor.get(at)) ? HUGE_VAL : std::max(largest, std::abs(tensor.get(at)));
  return largest;
}

/// The last axis along which these placements are Partial, if its terms add up; or -1.
int last_adding_axis(const Placements& placements) {
  for (int axis = placements.size() - 1; axis >= 0; --axis) {
    if (placements[axis].is_partial()) return placements[axis].adds() ? axis : -1;
  }
  return -1;
}

/// The greatest magnitude in any assembled output, with each rank's result stored in float32. Nothing if a
/// rank fails.
std::optional<double> largest_result(const Case& c, const Pieces& inputs, const Outputs& dense) {
  Pieces outputs;
  if (run_ranks(c, inputs, dense, outputs) || shape_fault(c, dense, outputs)) return std::nullopt;
  for (std::vector<Tensor>& pieces : outputs) {
    for (Tensor& piece : pieces) {
      if (!is_floating(piece.dtype())) continue;
      for (double& value : piece.values<double>()) value = round_to(DType::float32, value);
    }
  }
  double largest = 0;
  for_each_comparison(c, dense, outputs, [&](const Comparison& pair) {
    largest = std::max(largest, largest_magnitude(pair.got));
  });
  return largest;
}

/// Whether storing a factor of a P(prod) output loses more than its last bit.
bool has_factor_that_underflows(const Placements& placements, const std::vector<Tensor>& pieces) {
  if (std::count(placements.begin(), placements.end(), Placement::partial(Reduction::prod)) == 0)
    return false;
  for (const Tensor& piece : pieces) {
    for (int64_t at = 0; is_floating(piece.dtype()) && at < piece.numel(); ++at) {
      const double factor = piece.get(at);
      if (std::abs(round_to(piece.dtype(), factor) - factor) > epsilon(piece.dtype()) * std::abs(factor))
        return true;
    }
  }
  return false;
}

}  // namespace

Case with_stored_inputs(Case c) {
  for (std::optional<Operand>& input : c.inputs) {
    if (!input || !input->values) continue;
    Tensor stored = rounded(*input->values);
    // Rounding the whole, and not just the terms, could break a tie between them.
    for (int64_t at = 0; is_floating(stored.dtype()) && at < stored.numel(); ++at) {
      if (std::isfinite(stored.get(at))) stored.set(at, input->values->get(at));
    }
    input->values = std::move(stored);
  }
  return c;
}

Outcome judge_in_dtypes(const Case& exact) {
  const Case c = with_stored_inputs(exact);
  Outputs dense;
  try {
    dense = dense_outputs(c);
  } catch (const OpError&) {
    return {};  // There is no right answer to differ from.
  }
  Pieces outputs;
  if (auto error = run_ranks(c, split_inputs(c), dense, outputs)) return *error;
  std::vector<bool> underflows;
  for (size_t o = 0; o < dense.size(); ++o) {
    underflows.push_back(has_factor_that_underflows(c.outputs[o], outputs[o]));
    dense[o] = rounded(std::move(dense[o]));
    for (Tensor& piece : outputs[o]) piece = rounded(std::move(piece));
  }
  Outcome outcome;
  for_each_comparison(c, dense, outputs, [&](const Comparison& pair) {
    const Tensor got = rounded(pair.got);
    const Tensor wanted = rounded(pair.wanted);
    const bool floating = is_floating(wanted.dtype());
    const auto are_finite = [&](int64_t at) {
      return std::isfinite(got.get(at)) && std::isfinite(wanted.get(at));
    };
    const auto is_rounding = [&](int64_t at) {
      const DType dtype = wanted.dtype();
      const double last_place =
          epsilon(dtype) * std::max(std::abs(wanted.get(at)), 4 / largest_finite(dtype));
      return !underflows[pair.output] ||
             std::abs(got.get(at) - wanted.get(at)) <= (rank_count(c.mesh) + 2) * last_place;
    };
    int64_t at = next_difference(got, wanted);
    while (at >= 0 && floating && are_finite(at) && is_rounding(at))
      at = next_difference(got, wanted, at + 1);
    if (at < 0 || outcome.failed()) return;
    outcome = wrong_value(c, {pair.output, got, wanted, pair.rank, pair.first_replica}, at);
    outcome.message += ", since these terms ";
    outcome.message += !floating ? "wrap" : are_finite(at) ? "underflow" : "overflow";
  });
  return outcome;
}

bool fails_only_in_dtypes(const Case& c) {
  return has_partial_input(c) && try_case(c, /*generated=*/false).status == Status::passed &&
         judge_in_dtypes(c).failed();
}

std::optional<Outcome> overflow_of_ordinary_terms(const Case& c) {
  const auto is_small = [](const auto& input) {
    return !input || !input->values || largest_magnitude(*input->values) <= kSmall;
  };
  if (!has_partial_input(c) || !std::ranges::all_of(c.inputs, is_small)) return std::nullopt;
  const Outputs dense = dense_outputs(c);
  Pieces inputs = split_inputs(c);
  if (largest_result(c, inputs, dense).value_or(HUGE_VAL) > kModestResult) return std::nullopt;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    const int axis = input ? last_adding_axis(input->placements) : -1;
    for (int rank = 0; axis >= 0 && c.mesh[axis] > 1 && rank < std::ssize(inputs[i]); ++rank) {
      const int place = coordinate(c.mesh, rank, axis);
      Tensor& term = inputs[i][rank];
      for (int64_t at = 0; place < 2 && at < term.numel(); ++at)
        term.set(at, term.get(at) + (place == 0 ? kOrdinary : -kOrdinary));
    }
  }
  if (std::isfinite(largest_result(c, inputs, dense).value_or(0))) return std::nullopt;
  return Outcome{Status::wrong_values, "terms of ordinary size overflow"};
}

}  // namespace spmdcheck::detail
