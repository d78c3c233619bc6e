#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

namespace spmdcheck::detail {

/// Integers wrap, as they do on a device.
template <class T>
using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

inline constexpr auto plus = []<class T>(T a, T b) {
  return static_cast<T>(static_cast<Ring<T>>(a) + static_cast<Ring<T>>(b));
};
inline constexpr auto minus = []<class T>(T a, T b) {
  return static_cast<T>(static_cast<Ring<T>>(a) - static_cast<Ring<T>>(b));
};
inline constexpr auto times = []<class T>(T a, T b) {
  return static_cast<T>(static_cast<Ring<T>>(a) * static_cast<Ring<T>>(b));
};

/// These two keep NaN.
inline constexpr auto greater_of = []<class T>(T a, T b) { return b > a || std::isnan(b) ? b : a; };
inline constexpr auto lesser_of = []<class T>(T a, T b) { return b < a || std::isnan(b) ? b : a; };

/// From the left, so that a row gives the same bits on every rank.
template <class T, class F>
T fold(std::span<const T> row, T total, const F& step) {
  for (T value : row) total = step(total, value);
  return total;
}

/// NaN for an empty row.
inline double mean_of(std::span<const double> row) {
  return fold(row, 0.0, plus) / static_cast<double>(row.size());
}

inline double squared_deviations(std::span<const double> row, double mean) {
  return fold(row, 0.0, [&](double total, double value) { return total + (value - mean) * (value - mean); });
}

/// Each value as (x - mean) * rstd, where rstd = 1 / sqrt(biased variance + eps). Returns mean and rstd.
inline std::pair<double, double> standardize_in_place(std::span<double> row, double eps) {
  const double mean = mean_of(row);
  const double rstd = 1 / std::sqrt(squared_deviations(row, mean) / static_cast<double>(row.size()) + eps);
  // As a scale and a shift, since kernels use that form, and their tolerance follows from the oracle's
  // roundings.
  const double shift = -mean * rstd;
  for (double& value : row) value = value * rstd + shift;
  return {mean, rstd};
}

inline double log_sum_exp(std::span<const double> row, double shift) {
  return std::log(
      fold(row, 0.0, [&](double total, double value) { return total + std::exp(value - shift); }));
}

/// Shifted by the greatest value first, which keeps the digits of a row that lies far from 0.
inline void log_softmax_in_place(std::span<double> row) {
  const auto top = fold<double>(row, -HUGE_VAL, greater_of);
  const double log_total = log_sum_exp(row, top);
  for (double& value : row) value = value - top - log_total;
}

}  // namespace spmdcheck::detail
