// Numbers: how dtypes combine, and the arithmetic on them.
#pragma once

#include <cmath>
#include <span>
#include <type_traits>
#include <utility>

#include "spmdcheck/core/tensor.h"
#include "spmdcheck/oracles/call.h"
#include "spmdcheck/oracles/scalar/symbol.h"

namespace spmdcheck::detail {

/// The dtype that holds both, as `torch.promote_types`.
DType promoted(DType a, DType b);
/// As `torch.result_type`: a 0-dim tensor counts only if it is of a higher kind (bool, integer, floating).
DType promoted(const TensorType& a, const TensorType& b);
/// With a Python number, which is an int if it is whole.
DType promoted(DType dtype, double scalar);

inline DType floating_or_default(DType dtype) { return is_floating(dtype) ? dtype : DType::float32; }
/// The dtype of a sum or product.
inline DType accumulated(DType dtype) { return is_floating(dtype) ? dtype : DType::int64; }

/// Whether truncating it gives an int64.
inline bool fits_int64(double value) { return value >= -0x1p63 && value < 0x1p63; }

/// Truncates for an integer dtype, saturating at 64 bits, and tests for non-zero for bool. It neither rounds
/// nor wraps, so `in_range` can tell whether the values fit.
Tensor cast(const Tensor& tensor, DType dtype);
/// The same, into a tensor with as many elements.
void cast(const Tensor& tensor, Tensor& out);

/// A 0-dim tensor.
Tensor scalar_tensor(double value, DType dtype);
/// Throws OpError if the dtype cannot hold the value.
void require_holds(DType dtype, double value);

// What oracles compute with. Each function takes a double or a Symbol, and the first few an int64_t too.

/// Calls `f` with a zero of the type that the call's floating tensors hold.
template <class F>
void with_real(const OpCall& call, const F& f) {
  call.has_symbols() ? f(Symbol{}) : f(double{});
}

/// The same, for a tensor of any dtype.
template <class F>
void with_number(const OpCall& call, DType dtype, const F& f) {
  is_floating(dtype) ? with_real(call, f) : f(int64_t{});
}

/// For an op that orders its first input's values, or makes integers of them.
inline void require_known_values(const OpCall& call) {
  if (call.has_symbols() && is_floating(call.input(0).dtype()))
    throw NoSymbolicForm("it needs the input's values");
}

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
template <Operation kWhich>
inline constexpr auto extreme_of = []<class T>(T a, T b) {
  if constexpr (std::is_same_v<T, Symbol>) {
    return calculate(kWhich, a, b);
  } else {
    return (kWhich == Operation::greater ? b > a : b < a) || std::isnan(b) ? b : a;
  }
};
inline constexpr auto greater_of = extreme_of<Operation::greater>;
inline constexpr auto lesser_of = extreme_of<Operation::lesser>;

inline double calculate(Operation operation, double a, double b = 0) {
  switch (operation) {
    case Operation::add:
      return a + b;
    case Operation::subtract:
      return a - b;
    case Operation::multiply:
      return a * b;
    case Operation::divide:
      return a / b;
    case Operation::power:
      return std::pow(a, b);
    case Operation::greater:
      return greater_of(a, b);
    case Operation::lesser:
      return lesser_of(a, b);
    case Operation::abs:
      return std::abs(a);
    case Operation::exp:
      return std::exp(a);
    case Operation::log:
      return std::log(a);
    case Operation::sqrt:
      return std::sqrt(a);
    case Operation::sin:
      return std::sin(a);
    case Operation::cos:
      return std::cos(a);
    case Operation::tanh:
      return std::tanh(a);
    case Operation::erf:
      return std::erf(a);
    case Operation::nonzero:
      return a != 0 ? 1 : 0;
    case Operation::variable:
      break;
  }
  throw std::logic_error("a variable has no value");
}

inline constexpr auto abs_of = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x < 0 ? minus(T{0}, x) : x;
  } else {
    return calculate(Operation::abs, x);
  }
};
inline constexpr auto exp_of = [](auto x) { return calculate(Operation::exp, x); };
inline constexpr auto sqrt_of = [](auto x) { return calculate(Operation::sqrt, x); };

/// A variable stands for a finite number.
inline bool is_infinite(Symbol x) { return std::isinf(x.cell()); }

/// From the left, so that a row gives the same bits on every rank.
template <class T, class F>
auto fold(std::span<T> row, std::remove_const_t<T> total, const F& step) {
  for (T value : row) total = step(total, value);
  return total;
}

/// NaN for an empty row.
template <class T>
auto mean_of(std::span<T> row) {
  return fold(row, 0.0, plus) / static_cast<double>(row.size());
}

template <class T>
auto squared_deviations(std::span<T> row, std::remove_const_t<T> mean) {
  return fold(row, 0.0, [&](T total, T value) { return total + (value - mean) * (value - mean); });
}

template <class T>
auto log_sum_exp(std::span<T> row, std::remove_const_t<T> shift) {
  return calculate(Operation::log,
                   fold(row, 0.0, [&](T total, T value) { return total + exp_of(value - shift); }));
}

/// Shifted by the greatest value first, which keeps the digits of a row that lies far from 0.
template <class T>
void log_softmax_in_place(std::span<T> row) {
  const T top = fold(row, -HUGE_VAL, greater_of);
  const T log_total = log_sum_exp(row, top);
  for (T& value : row) value = value - top - log_total;
}

}  // namespace spmdcheck::detail
