#include "spmdcheck/oracles/scalar/casts.h"

#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/error.h"

namespace spmdcheck::detail {
namespace {

int kind_of(DType dtype) { return is_floating(dtype) ? 2 : dtype == DType::boolean ? 0 : 1; }

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    if (!fits_int64(value)) return value > 0 ? INT64_MAX : INT64_MIN;
  }
  return static_cast<To>(value);
}

}  // namespace

DType promoted(DType a, DType b) {
  if (a != b && byte_size(a) == 2 && byte_size(b) == 2) return DType::float32;
  return std::min(a, b);  // They are listed from the widest.
}

DType promoted(const Tensor& a, const Tensor& b) {
  if ((a.ndim() == 0) != (b.ndim() == 0) && kind_of(a.dtype()) == kind_of(b.dtype()))
    return (a.ndim() == 0 ? b : a).dtype();
  return promoted(a.dtype(), b.dtype());
}

DType promoted(DType dtype, double scalar) {
  if (scalar != std::trunc(scalar) || !fits_int64(scalar)) return floating_or_default(dtype);
  return dtype == DType::boolean ? DType::int64 : dtype;
}

Tensor cast(const Tensor& tensor, DType dtype) {
  Tensor out(tensor.shape(), dtype);
  with_storage_type(tensor.dtype(), [&]<class From>(From) {
    with_storage_type(dtype, [&]<class To>(To) {
      const std::span<const From> values = tensor.values<From>();
      std::transform(values.begin(), values.end(), out.values<To>().begin(), [&](From value) {
        return dtype == DType::boolean ? static_cast<To>(value != 0) : converted<To>(value);
      });
    });
  });
  return out;
}

Tensor scalar_tensor(double value, DType dtype) {
  Tensor wide({}, DType::float64);
  wide.set(0, value);
  Tensor scalar = cast(wide, dtype);
  const bool fits = is_floating(dtype) ? !std::isfinite(value) || in_range(scalar)
                                       : dtype == DType::boolean || (fits_int64(value) && in_range(scalar));
  if (!fits) throw OpError(fmt::format("{} cannot hold the value {}", name_of(dtype), value));
  return scalar;
}

}  // namespace spmdcheck::detail
