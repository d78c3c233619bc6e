#include "spmdcheck/props/detail/kernels/allowance.h"

#include <cmath>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/rng.h"

namespace spmdcheck::detail {
namespace {

/// The same call, with every float input moved by a small fraction of itself.
std::optional<Outputs> nudged(Case c, double fraction, bool one_way, Rng& rng) {
  for (std::optional<Operand>& input : c.inputs) {
    if (!input || !input->values || !is_floating(input->type.dtype)) continue;
    for (double& value : input->values->values<double>())
      value += std::isfinite(value) ? fraction * std::abs(value) * (one_way ? 1 : rng.signed_unit()) : 0;
  }
  try {
    return dense_outputs(c);
  } catch (const OpError&) {
    return std::nullopt;
  }
}

/// For an op with no bound of its own, conditioning is measured: how far the result moves when the inputs do.
std::vector<Allowance> measured_allowances(const Case& c, const Outputs& dense) {
  constexpr int kNudges = 8;
  constexpr double kFraction = 0x1p-30;
  int64_t elements = 1;
  for (const auto& input : c.inputs) elements = std::max(elements, input ? numel(input->type.shape) : 0);
  // The logarithm of a sum near 1 keeps that sum's error, however near 0 it is itself.
  const std::string& op = c.op->name;
  const double least_condition = op == "log_softmax" || op == "logsumexp" || op == "cross_entropy" ? 1 : 0;
  std::vector<Allowance> result(dense.size());
  Rng rng(elements);
  for (int i = 0; i < kNudges; ++i) {
    const std::optional<Outputs> moved = nudged(c, kFraction, i == 0, rng);
    for (size_t o = 0; o < dense.size(); ++o) {
      const Tensor& exact = dense[o];
      Allowance& allowance = result[o];
      if (!is_floating(exact.dtype())) continue;
      if (!allowance) allowance.emplace(exact.shape(), DType::float64);
      const double stored = unit_roundoff(exact.dtype());
      const double working = std::min(stored, unit_roundoff(DType::float32));
      for (int64_t at = 0; moved && (*moved)[o].shape() == exact.shape() && at < exact.numel(); ++at) {
        const double condition = least_condition + std::abs(exact.get(at)) +
                                 std::abs((*moved)[o].get(at) - exact.get(at)) / kFraction;
        const double bound = condition * (4 * stored + static_cast<double>(elements + 16) * working) +
                             smallest_step(exact.dtype());
        if (std::isfinite(bound)) allowance->set(at, std::max(allowance->get(at), bound));
      }
    }
  }
  return result;
}

bool has_average(const std::optional<Operand>& input) {
  return input && std::count(input->placements.begin(), input->placements.end(),
                             Placement::partial(Reduction::avg)) > 0;
}

/// Copies are exact, unless the kernel may have had to average an input first.
std::vector<Allowance> copy_allowances(const Case& c, const Outputs& dense) {
  std::vector<Allowance> result(dense.size());
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (!has_average(c.inputs[i])) continue;
    const Tensor sizes = over_terms(c, i, [](double term) { return std::abs(term); });
    double largest = 0;
    for (const double size : sizes.values<double>()) largest = std::max(largest, size);
    for (size_t o = 0; o < dense.size(); ++o) {
      if (!is_floating(dense[o].dtype())) continue;
      result[o] = Tensor(dense[o].shape(), DType::float64,
                         std::vector(dense[o].numel(), 2 * largest * unit_roundoff(dense[o].dtype())));
    }
  }
  return result;
}

}  // namespace

const Tensor* values_of(const Case& c, size_t input) {
  const std::optional<Operand>& operand = c.inputs[input];
  return operand && operand->values ? &*operand->values : nullptr;
}

Tensor over_terms(const Case& c, size_t input, const std::function<double(double)>& f) {
  const auto mapped = [&](const Tensor& tensor) {
    Tensor result(tensor.shape(), DType::float64);
    for (int64_t at = 0; at < tensor.numel(); ++at) result.set(at, f(tensor.get(at)));
    return result;
  };
  const std::optional<Operand>& operand = c.inputs[input];
  if (!operand || !operand->values) throw std::logic_error("an absent input has no terms");
  if (operand->pieces.empty()) return mapped(*operand->values);
  std::vector<Tensor> pieces;
  pieces.reserve(operand->pieces.size());
  for (const Tensor& piece : operand->pieces) pieces.push_back(mapped(piece));
  Layout layout = c.layout(operand->placements);
  for (Placement& placement : layout.placements) {
    if (placement.is_partial()) placement = Placement::partial(Reduction::sum);
  }
  return assemble(pieces, layout);
}

std::vector<Allowance> allowances(const Case& c, const Outputs& dense) {
  const std::string& op = c.op->name;
  if (c.op->copies) return copy_allowances(c, dense);
  if (op == "scatter_add" || op == "scatter_reduce" || op == "gather_backward")
    return scatter_allowances(c, dense);
  if (op == "instance_norm") return instance_norm_allowances(c, dense);
  if (op == "instance_norm_backward") return instance_norm_backward_allowances(c, dense);
  return measured_allowances(c, dense);
}

}  // namespace spmdcheck::detail
