#include <fmt/core.h>

#include "spmdcheck/core/error.h"
#include "spmdcheck/oracles/scalar/scalar.h"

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

DType promoted(const TensorType& a, const TensorType& b) {
  if ((a.ndim() == 0) != (b.ndim() == 0) && kind_of(a.dtype) == kind_of(b.dtype))
    return (a.ndim() == 0 ? b : a).dtype;
  return promoted(a.dtype, b.dtype);
}

DType promoted(DType dtype, double scalar) {
  if (scalar != std::trunc(scalar) || !fits_int64(scalar)) return floating_or_default(dtype);
  return dtype == DType::boolean ? DType::int64 : dtype;
}

void cast(const Tensor& tensor, Tensor& out) {
  const DType dtype = out.dtype();
  if (dtype == tensor.dtype() && dtype != DType::boolean) return out.copy(0, tensor, 0, out.numel());
  with_storage_type(tensor.dtype(), [&]<class From>(From) {
    with_storage_type(dtype, [&]<class To>(To) {
      const std::span<const From> values = tensor.values<From>();
      std::transform(values.begin(), values.end(), out.values<To>().begin(), [&](From value) {
        return dtype == DType::boolean ? static_cast<To>(value != 0) : converted<To>(value);
      });
    });
  });
}

Tensor cast(const Tensor& tensor, DType dtype) {
  Tensor out(tensor.shape(), dtype);
  cast(tensor, out);
  return out;
}

Tensor scalar_tensor(double value, DType dtype) { return cast(Tensor({}, DType::float64, {value}), dtype); }

void require_holds(DType dtype, double value) {
  const Tensor scalar = scalar_tensor(value, dtype);
  const bool fits = is_floating(dtype) ? !std::isfinite(value) || in_range(scalar)
                                       : dtype == DType::boolean || (fits_int64(value) && in_range(scalar));
  if (!fits) throw OpError(fmt::format("{} cannot hold the value {}", name_of(dtype), value));
}

}  // namespace spmdcheck::detail
