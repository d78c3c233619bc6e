#include <cmath>

#include "spmdcheck/core/layout/layout.h"

namespace spmdcheck::detail {
namespace {

template <class T, class F>
Tensor fold(std::span<const Tensor> terms, const F& step) {
  Tensor result = terms[0];
  const std::span<T> totals = result.values<T>();
  for (const Tensor& term : terms.subspan(1)) {
    const std::span<const T> values = term.values<T>();
    for (size_t i = 0; i < totals.size(); ++i) totals[i] = static_cast<T>(step(totals[i], values[i]));
  }
  return result;
}

Tensor combine_floats(std::span<const Tensor> terms, Reduction reduction) {
  switch (reduction) {
    case Reduction::prod:
      return fold<double>(terms, [](double a, double b) { return a * b; });
    case Reduction::max:
      return fold<double>(terms, [](double a, double b) { return b > a || std::isnan(b) ? b : a; });
    case Reduction::min:
      return fold<double>(terms, [](double a, double b) { return b < a || std::isnan(b) ? b : a; });
    default:
      break;
  }
  Tensor sum = fold<double>(terms, [](double a, double b) { return a + b; });
  const auto count = static_cast<double>(terms.size());
  for (int64_t i = 0; reduction == Reduction::avg && i < sum.numel(); ++i) {
    double& mean = sum.values<double>()[i];
    mean /= count;
    if (!std::isinf(mean)) continue;
    mean = 0;  // The sum may have overflowed where the average does not.
    for (const Tensor& term : terms) mean += term.get(i) / count;
  }
  return sum;
}

Tensor average_integers(std::span<const Tensor> terms) {
  __extension__ using Wide = __int128;
  const auto count = static_cast<Wide>(terms.size());
  Tensor whole = terms[0];
  Tensor fractional(whole.shape(), DType::float64);
  bool divides = true;
  for (int64_t i = 0; i < whole.numel(); ++i) {
    Wide sum = 0;
    for (const Tensor& term : terms) sum += term.values<int64_t>()[i];
    divides &= sum % count == 0;
    whole.values<int64_t>()[i] = static_cast<int64_t>(sum / count);
    fractional.set(i, static_cast<double>(sum) / static_cast<double>(count));
  }
  return divides ? whole : fractional;
}

Tensor combine_integers(std::span<const Tensor> terms, Reduction reduction) {
  if (reduction == Reduction::avg) return average_integers(terms);
  if (reduction == Reduction::min)
    return fold<int64_t>(terms, [](int64_t a, int64_t b) { return std::min(a, b); });
  if (reduction == Reduction::prod) return fold<int64_t>(terms, [](uint64_t a, uint64_t b) { return a * b; });
  if (reduction == Reduction::max || terms[0].dtype() == DType::boolean) {
    return fold<int64_t>(terms, [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  return fold<int64_t>(terms, [](uint64_t a, uint64_t b) { return a + b; });
}

/// Scaled by the greatest term, so that no power overflows.
Tensor combine_norms(std::span<const Tensor> terms, double order) {
  Tensor norms(terms[0].shape(), is_floating(terms[0].dtype()) ? terms[0].dtype() : DType::float64);
  for (int64_t i = 0; i < norms.numel(); ++i) {
    double top = 0;
    for (const Tensor& term : terms)
      top = std::isnan(term.get(i)) ? term.get(i) : std::max(top, std::abs(term.get(i)));
    const double scale = std::isnormal(top) ? std::ldexp(1, std::ilogb(top)) : 1;
    double sum = 0;
    for (const Tensor& term : terms) sum += std::pow(std::abs(term.get(i)) / scale, order);
    const bool is_alone = sum == std::pow(top / scale, order);
    norms.set(i, is_alone ? top : scale * std::pow(sum, 1 / order));
  }
  return norms;
}

}  // namespace

int64_t first_negative(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    if (tensor.get(i) < 0) return i;
  }
  return -1;
}

Tensor combine_terms(std::span<const Tensor> terms, Placement partial) {
  if (partial.is_norm()) return combine_norms(terms, partial.norm_order());
  const Reduction reduction = partial.reduction();
  return is_floating(terms[0].dtype()) ? combine_floats(terms, reduction)
                                       : combine_integers(terms, reduction);
}

Tensor widened(const Tensor& tensor) {
  Tensor wide(tensor.shape(), DType::float64);
  for (int64_t i = 0; i < tensor.numel(); ++i) wide.set(i, tensor.get(i));
  return wide;
}

}  // namespace spmdcheck::detail
