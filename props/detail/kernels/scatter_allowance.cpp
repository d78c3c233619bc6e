// A slot's m terms may be combined in any order, and rounded to the dtype at every step, as atomics do.
#include <cmath>

#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/detail/harsh_values.h"
#include "spmdcheck/props/detail/kernels/allowance.h"

namespace spmdcheck::detail {
namespace {

constexpr double kAnything = std::numeric_limits<double>::infinity();

class Slots {
 public:
  explicit Slots(const Case& c)
      : case_(c),
        backward_(c.op->name == "gather_backward"),
        with_input_(!backward_ &&
                    (c.attrs.find("include_self") == nullptr || c.attrs.get<bool>("include_self"))) {}

  /// For each slot, the sum of `f` over its finite terms.
  Tensor sum_of(const std::function<double(double)>& f) const {
    const auto finite = [&](double term) { return std::isfinite(term) ? f(term) : 0; };
    const Tensor input = with_input_ ? over_terms(case_, 0, finite)
                                     : Tensor(values_of(case_, backward_ ? 1 : 0)->shape(), DType::float64);
    const Tensor src = over_terms(case_, backward_ ? 0 : 2, finite);
    const std::array inputs = {&input, values_of(case_, backward_ ? 2 : 1), &src};
    return std::move(run_op(op_named("scatter_add"), {inputs, case_.attrs})[0]);
  }

 private:
  const Case& case_;
  bool backward_;
  bool with_input_;
};

/// The value of a number's last bit that is set.
double last_bit(double value) {
  int exponent = 0;
  const auto digits = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), 53));
  return value == 0 ? kAnything : std::ldexp(static_cast<double>(digits & -digits), exponent - 53);
}

/// The relative error of so many roundings. The oracle's own are allowed for by doubling.
double growth(double roundings, double unit) { return std::min(std::expm1(2 * roundings * unit), 1e30); }

Tensor product_allowance(const Slots& slots, const Tensor& dense, Tensor counts, int ranks) {
  const Tensor up =
      slots.sum_of([](double term) { return std::abs(term) > 1 ? std::log2(std::abs(term)) : 0; });
  const Tensor down = slots.sum_of(
      [](double term) { return term != 0 && std::abs(term) < 1 ? -std::log2(std::abs(term)) : 0; });
  const double range = std::log2(largest_finite(dense.dtype())) - 3;
  for (int64_t at = 0; at < dense.numel(); ++at) {
    const double size = std::isfinite(dense.get(at)) ? std::abs(dense.get(at)) : 0;
    // In some order, the product would overflow or lose its digits on the way.
    const bool out_of_range = counts.get(at) > 1 && std::max(up.get(at), down.get(at)) > range;
    counts.set(
        at, out_of_range ? kAnything : size * growth(counts.get(at) + ranks, unit_roundoff(dense.dtype())));
  }
  return counts;
}

}  // namespace

std::vector<Allowance> scatter_allowances(const Case& c, const Outputs& dense) {
  const Tensor& out = dense[0];
  const std::string reduce = c.op->name == "scatter_reduce" ? c.attrs.get<std::string>("reduce") : "sum";
  if (!is_floating(out.dtype()) || reduce == "amax" || reduce == "amin") return {std::nullopt};
  const Slots slots(c);
  const int ranks = rank_count(c.mesh);
  Tensor counts = slots.sum_of([](double /*term*/) { return 1; });
  if (reduce == "prod") return {product_allowance(slots, out, std::move(counts), ranks)};

  double quantum = kAnything;
  Tensor bounds = slots.sum_of([&](double term) {
    quantum = std::min(quantum, last_bit(term));
    return std::abs(term);
  });
  const double unit = unit_roundoff(out.dtype());
  const bool has_terms = has_partial_input(c) || has_partial(c.outputs[0]);
  // float16 runs out of exponent before a mean of small terms runs out of digits.
  const double smallest = reduce == "mean" ? smallest_step(out.dtype()) : 0;
  for (int64_t at = 0; at < out.numel(); ++at) {
    const double total = bounds.get(at);
    const double count = counts.get(at);
    // Multiples of one quantum add exactly, for as long as their sum fits the significand.
    const bool exact = reduce == "sum" && !has_terms && total <= quantum / unit;
    const double size = reduce == "mean" && !has_terms ? total / std::max(count, 1.0) : total;
    bounds.set(at, total > largest_finite(out.dtype()) ? kAnything
                   : exact                             ? 0
                           : size * growth(count + ranks, unit) + count * smallest);
  }
  return {std::move(bounds)};
}

}  // namespace spmdcheck::detail
