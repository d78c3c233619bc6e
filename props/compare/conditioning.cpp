#include <cfenv>
#include <cmath>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/props/compare/comparison.h"
#include "spmdcheck/props/compare/tolerance.h"

namespace spmdcheck::detail {
namespace {

constexpr double kEpsilon = 0x1p-52;

Tensor magnitudes_of_terms(const Case& c, const Operand& input) {
  std::vector<Tensor> terms = input.pieces;
  for (Tensor& term : terms) {
    for (double& value : term.values<double>()) value = std::abs(value);
  }
  Layout layout = c.layout(input.placements);
  for (Placement& placement : layout.placements) {
    if (placement.is_partial()) placement = Placement::partial(Reduction::sum);
  }
  return assemble(terms, layout);
}

/// Between finite, NaN and the two infinities.
bool changes_kind(double before, double after) {
  return !(std::isfinite(before) && std::isfinite(after)) && before != after &&
         !(std::isnan(before) && std::isnan(after));
}

/// How far apart an element's results are, in epsilons. It is 0 where that is too far for rounding, as when
/// the op itself rounds to an integer.
double spread(const Roundings& results, size_t output, int64_t at, double scale) {
  const auto [least, most] =
      std::minmax({results[0][output].get(at), results[1][output].get(at), results[2][output].get(at)});
  const double gap = most - least;
  return gap <= 0x1p-22 * std::max(std::abs(most), scale) && std::isfinite(gap) ? gap / kEpsilon : 0;
}

}  // namespace

Conditioning::Conditioning(const Case& c, const Outputs& dense)
    : case_(c), dense_(dense), sizes_(c.inputs.size()), median_steps_(dense.size()) {
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    if (input && !input->pieces.empty() && is_floating(input->type.dtype))
      sizes_[i] = magnitudes_of_terms(c, *input);
  }
  for (const Tensor& output : dense)
    responses_.emplace_back(is_floating(output.dtype()) ? output.numel() : 0);
  if (c.op->term_sizes) note_term_sizes();
}

template <class F>
void Conditioning::for_each_element(const F& f) {
  for (size_t o = 0; o < responses_.size(); ++o) {
    for (int64_t at = 0; at < std::ssize(responses_[o]); ++at) f(responses_[o][at], o, at);
  }
}

void Conditioning::note_term_sizes() {
  std::vector<const Tensor*> inputs;
  inputs.reserve(case_.inputs.size());
  for (const std::optional<Operand>& input : case_.inputs)
    inputs.push_back(input && input->values ? &*input->values : nullptr);
  Outputs sizes;
  for (const Tensor& output : dense_) sizes.emplace_back(output.shape(), DType::float64);
  case_.op->term_sizes({inputs, case_.attrs}, sizes);
  for_each_element([&](Response& response, size_t o, int64_t at) {
    response.sensitivity = std::fmax(response.sensitivity, sizes[o].get(at));
  });
}

Conditioning::Inputs Conditioning::edited(const Edit& edit) const {
  Inputs inputs(case_.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Operand>& input = case_.inputs[i];
    if (!input || !input->values || !is_floating(input->type.dtype)) continue;
    const std::span<double> values = inputs[i].emplace(*input->values).values<double>();
    const std::optional<Tensor>& sizes = sizes_[i];
    for (int64_t at = 0; at < std::ssize(values); ++at)
      values[at] = edit(values[at], sizes ? sizes->get(at) : std::abs(values[at]));
  }
  return inputs;
}

std::optional<Outputs> Conditioning::run(const Inputs& inputs, const Attrs& attrs, int rounding) const {
  InlineVector<const Tensor*, kMaxInputs> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Operand>& input = case_.inputs[i];
    const std::optional<Tensor>& values = inputs[i] || !input ? inputs[i] : input->values;
    tensors.push_back(values ? &*values : nullptr);
  }
  try {
    const RoundingMode mode(rounding);
    Outputs outputs = run_op(*case_.op, {{tensors.begin(), tensors.end()}, attrs});
    const auto alike = [](const Tensor& a, const Tensor& b) {
      return a.shape() == b.shape() && a.dtype() == b.dtype();
    };
    if (std::equal(outputs.begin(), outputs.end(), dense_.begin(), alike)) return outputs;
  } catch (const OpError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

std::optional<Outputs> Conditioning::run(const Edit& edit) const {
  return run(edited(edit), case_.attrs, FE_TONEAREST);
}

std::optional<Roundings> Conditioning::run_rounding_each_way(const Inputs& inputs, const Attrs& attrs) const {
  // Steps of opposite signs may cancel whenever all round one way. Rounding to nearest is different every
  // time.
  constexpr std::array kModes = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD};
  Roundings results;
  for (size_t i = 0; i < kModes.size(); ++i) {
    std::optional<Outputs> outputs = run(inputs, attrs, kModes[i]);
    if (!outputs) return std::nullopt;
    results[i] = std::move(*outputs);
  }
  return results;
}

void Conditioning::measure_sensitivity(double fraction, bool upwards) {
  const std::optional<Outputs> moved = run([&](double value, double size) {
    const double draw = upwards ? 1 : rng_.signed_unit();
    return std::isfinite(size) ? value + fraction * size * (std::copysign(1, draw) + draw) / 2 : value;
  });
  if (!moved) return;
  for_each_element([&](Response& response, size_t o, int64_t at) {
    const double before = dense_[o].get(at);
    const double after = (*moved)[o].get(at);
    if (std::isfinite(after - before))
      response.sensitivity = std::max(response.sensitivity, std::abs(after - before) / fraction);
    response.unstable |= changes_kind(before, after);
  });
}

void Conditioning::measure_noise(double fraction, double scale, bool nudge_attributes) {
  // With every bit in use, no step is exact by luck.
  const auto nudged = [&](double value, double /*size*/ = 0) {
    return value * (1 + fraction * rng_.signed_unit());
  };
  Attrs attrs = case_.attrs;
  for (const auto& [name, value] : case_.attrs) {
    if (const auto* real = std::get_if<double>(&value); real != nullptr && nudge_attributes)
      attrs.set(name, nudged(*real));
  }
  if (const auto results = run_rounding_each_way(edited(nudged), attrs)) note_noise(*results, scale);
}

void Conditioning::measure_ties(double fraction, double scale) {
  const double offset = rng_.signed_unit();
  const Inputs inputs = edited([&](double value, double /*size*/) {
    if (!std::isnormal(value)) return value;
    const double step = std::ldexp(fraction, std::ilogb(value));
    return (std::round(value / step + offset) - offset) * step;
  });
  const std::optional<Roundings> results = run_rounding_each_way(inputs, case_.attrs);
  if (!results) return;
  note_noise(*results, scale);
  for_each_element([&](Response& response, size_t o, int64_t at) {
    response.unstable |= changes_kind(dense_[o].get(at), results->front()[o].get(at));
  });
}

void Conditioning::note_noise(const Roundings& results, double scale) {
  for_each_element([&](Response& response, size_t o, int64_t at) {
    response.noise = std::max(response.noise, spread(results, o, at, std::max(scale, response.sensitivity)));
  });
}

void Conditioning::measure_steps() {
  // A sum of m terms comes out about 0.36 m epsilons wide, so this many of them are at least m.
  constexpr double kStepsPerEpsilon = 4;
  constexpr double kStepsPerElement = 32;
  double most = kStepsPerElement;
  for (const auto& input : case_.inputs) most += input ? static_cast<double>(numel(input->type.shape)) : 0;
  const Inputs inputs =
      edited([&](double /*value*/, double /*size*/) { return std::exp2(2 * rng_.signed_unit()); });
  const std::optional<Roundings> results = run_rounding_each_way(inputs, case_.attrs);
  const bool is_first = most_steps_ == 0;
  std::vector<std::vector<float>> all(dense_.size());
  for_each_element([&](Response& response, size_t o, int64_t at) {
    const double value = results ? results->front()[o].get(at) : HUGE_VAL;
    const double noise = results ? spread(*results, o, at, 1) : 0;
    const double steps = !std::isfinite(value) ? most
                         : noise == 0          ? 0
                                               : std::min(kStepsPerEpsilon * noise / std::abs(value), most);
    response.steps = std::max(response.steps, all[o].emplace_back(steps));
    response.usual = std::max(response.usual, static_cast<float>(std::min(most, std::abs(value))));
    most_steps_ = std::max(most_steps_, steps);
  });
  for (size_t o = 0; o < all.size(); ++o) {
    if (all[o].empty()) continue;
    const auto middle = all[o].begin() + std::ssize(all[o]) / 2;
    std::nth_element(all[o].begin(), middle, all[o].end());
    median_steps_[o] = is_first ? *middle : std::min<double>(median_steps_[o], *middle);
  }
}

void Conditioning::measure_range(DType dtype, bool of_sums) {
  const auto bounded = [&](double least, double most) {
    return run([=](double /*value*/, double size) {
      return std::isfinite(size) && size > 0 ? std::clamp(size, least, most) : std::clamp(1.0, least, most);
    });
  };
  const std::optional<Outputs> ones = bounded(1, 1);
  const std::optional<Outputs> twos = bounded(2, 2);
  // In a product these give the greatest and the least that any of its terms multiply to.
  const std::optional<Outputs> large = bounded(1, HUGE_VAL);
  const std::optional<Outputs> small = bounded(0, 1);
  if (!ones || !twos || !large || !small) return;
  const double range = largest_finite(dtype) / 8;
  for_each_element([&](Response& response, size_t o, int64_t at) {
    // Doubling every input multiplies a product of three terms by 8.
    const double one = std::abs((*ones)[o].get(at));
    const bool is_product = one > 0 && std::abs((*twos)[o].get(at)) >= 7 * one;
    const double terms = is_product ? 1 : std::max<double>(response.steps, 1);
    response.may_overflow = (is_product || of_sums) && std::abs((*large)[o].get(at)) * terms > range;
    response.may_underflow = is_product && std::abs((*small)[o].get(at)) < 1 / range;
  });
}

}  // namespace spmdcheck::detail
