// Statistics may be summed in any order, in float32 at least, and may be rounded to their dtype before use.
//
// The error of a stable variance (two passes, Welford's, or shifted by the first element) grows with
// mean / spread. That of E[x^2] - E[x]^2 grows with its square, and is not allowed for.
#include <cmath>

#include "spmdcheck/props/detail/kernels/allowance.h"

namespace spmdcheck::detail {
namespace {

constexpr double kAnything = std::numeric_limits<double>::infinity();
constexpr double kNotFinite = std::numeric_limits<double>::quiet_NaN();

double magnitude(double term) { return std::abs(term); }

/// An absent parameter counts as `otherwise`.
Tensor parameter_sizes(const Case& c, size_t input, int64_t channels, double otherwise) {
  return values_of(c, input) != nullptr
             ? over_terms(c, input, magnitude)
             : Tensor({channels}, DType::float64, std::vector(channels, otherwise));
}

class Bounds {
 public:
  explicit Bounds(const Outputs& dense) : dense_(dense) {
    for (const Tensor& output : dense) bounds_.emplace_back(output.shape(), DType::float64);
  }

  /// Adds the rounding of the result. A NaN or an infinity among the inputs leaves no bound, but which of the
  /// two comes out depends on the formula.
  void set(size_t output, int64_t at, double error) {
    const DType dtype = dense_[output].dtype();
    const double exact = dense_[output].get(at);
    const double bound = error + 2 * unit_roundoff(dtype) * std::abs(exact) + smallest_step(dtype);
    bounds_[output].set(at, !std::isfinite(exact) ? kNotFinite : std::isfinite(bound) ? bound : kAnything);
  }

  std::vector<Allowance> take() {
    return {std::make_move_iterator(bounds_.begin()), std::make_move_iterator(bounds_.end())};
  }

 private:
  const Outputs& dense_;
  std::vector<Tensor> bounds_;
};

double working_roundoff(DType dtype) {
  // In float64 the oracle errs as much as the kernel.
  return dtype == DType::float64 ? epsilon(dtype) : unit_roundoff(DType::float32);
}

}  // namespace

std::vector<Allowance> instance_norm_allowances(const Case& c, const Outputs& dense) {
  const Tensor& input = *values_of(c, 0);
  const int64_t channels = input.shape()[1];
  const int64_t length = Lanes(input.shape(), 1).inner;
  const auto n = static_cast<double>(length);
  const Tensor sizes = over_terms(c, 0, magnitude);
  const Tensor weights = parameter_sizes(c, 1, channels, 1);
  const Tensor biases = parameter_sizes(c, 2, channels, 0);
  const double eps = c.attrs.get<double>("eps");
  const double unit = working_roundoff(input.dtype());
  const double summing = (n + 8) * unit;
  const double stored_statistic = unit_roundoff(dense[1].dtype());

  Bounds bounds(dense);
  for (int64_t i = 0; i < dense[1].numel(); ++i) {
    const int64_t first = i * length;
    const double mean = dense[1].get(i);
    const double rstd = dense[2].get(i);
    double mean_size = 0;
    double variance = 0;
    for (int64_t at = first; at < first + length; ++at) {
      mean_size += sizes.get(at) / n;
      variance += std::pow(input.get(at) - mean, 2) / n;
    }
    const double shift = input.get(first) - mean;
    const double mean_error = summing * (mean_size + std::abs(shift));
    const double variance_error =
        2 * summing * (variance + shift * shift) + mean_error * (2 * std::sqrt(variance) + mean_error);
    const double rstd_error = std::max(1 / std::sqrt(std::max(variance - variance_error, 0.0) + eps) - rstd,
                                       rstd - 1 / std::sqrt(variance + variance_error + eps)) +
                              8 * unit * rstd;
    bounds.set(1, i, mean_error);
    bounds.set(2, i, rstd_error);

    const double rstd_used_error = rstd_error + stored_statistic * (rstd + rstd_error);
    const double rstd_used = rstd + rstd_used_error;
    const bool rstd_overflows = rstd_used > largest_finite(dense[2].dtype());
    for (int64_t at = first; at < first + length; ++at) {
      const double gap = std::abs(input.get(at) - mean);
      // The last term is for x * a + b, with a and b worked out beforehand.
      const double normed_error = (mean_error + stored_statistic * std::abs(mean)) * rstd_used +
                                  gap * rstd_used_error +
                                  4 * unit * (sizes.get(at) + std::abs(mean)) * rstd_used;
      const double weight = weights.get(i % channels);
      const double steps =
          4 * unit_roundoff(input.dtype()) * (gap * rstd * weight + biases.get(i % channels));
      bounds.set(0, at, rstd_overflows ? kAnything : normed_error * weight + steps);
    }
  }
  return bounds.take();
}

std::vector<Allowance> instance_norm_backward_allowances(const Case& c, const Outputs& dense) {
  const Tensor& input = *values_of(c, 1);
  const int64_t channels = input.shape()[1];
  const int64_t length = Lanes(input.shape(), 1).inner;
  const auto n = static_cast<double>(length);
  const Tensor grads = over_terms(c, 0, magnitude);
  const Tensor sizes = over_terms(c, 1, magnitude);
  const Tensor weights = parameter_sizes(c, 2, channels, 1);
  const Tensor means = over_terms(c, 3, magnitude);
  const Tensor rstds = over_terms(c, 4, magnitude);
  const auto batch = static_cast<double>(input.shape()[0]);
  const double unit = working_roundoff(input.dtype());
  const double summing = (n + 16) * unit;
  const double stored = unit_roundoff(input.dtype());

  Bounds bounds(dense);
  std::vector<double> weight_errors(channels);
  std::vector<double> bias_errors(channels);
  for (int64_t i = 0; i < means.numel(); ++i) {
    const int64_t first = i * length;
    const double rstd = rstds.get(i);
    const auto normed = [&](int64_t at) { return std::abs(input.get(at) - values_of(c, 3)->get(i)) * rstd; };
    // For a kernel that multiplies x - mean out.
    const auto expanded = [&](int64_t at) { return (sizes.get(at) + means.get(i)) * rstd; };
    double sum = 0;
    double dot = 0;
    double expanded_dot = 0;
    for (int64_t at = first; at < first + length; ++at) {
      sum += grads.get(at);
      dot += grads.get(at) * normed(at);
      expanded_dot += grads.get(at) * expanded(at);
    }
    const double dot_error = summing * expanded_dot + stored * dot;
    // Instances may be added up with atomics, in the dtype of the result.
    const double across =
        std::expm1((batch + rank_count(c.mesh)) * unit_roundoff(dense[1].dtype())) + batch * summing;
    weight_errors[i % channels] += dot_error + across * (dot + dot_error);
    bias_errors[i % channels] += (summing + across) * sum;
    for (int64_t at = first; at < first + length; ++at) {
      const double terms = grads.get(at) + (sum + normed(at) * dot) / n;
      const double error =
          (summing * sum + normed(at) * dot_error + 8 * unit * expanded(at) * (dot + dot_error)) / n;
      bounds.set(0, at, (error + 8 * (unit + stored / 4) * terms) * rstd * weights.get(i % channels));
    }
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    bounds.set(1, channel, weight_errors[channel]);
    bounds.set(2, channel, bias_errors[channel]);
  }
  return bounds.take();
}

}  // namespace spmdcheck::detail
