#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace spmdcheck {

enum class DType : uint8_t { float64, float32, float16, bfloat16, int64, int32, boolean };

inline constexpr std::array kDTypes = {DType::float64, DType::float32, DType::float16, DType::bfloat16,
                                       DType::int64,   DType::int32,   DType::boolean};

constexpr bool is_floating(DType dtype) { return dtype <= DType::bfloat16; }

std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

/// Bytes that one element takes on a device.
int byte_size(DType dtype);
/// The gap between 1 and the next value; 0 for integers and bool.
double epsilon(DType dtype);
/// The greatest finite value of a floating dtype.
double largest_finite(DType dtype);

/// What `value` becomes when stored in `dtype`: floats round to nearest even, and integers wrap.
double round_to(DType dtype, double value);
int64_t round_to(DType dtype, int64_t value);

/// Calls `f` with a zero of the type that holds `dtype` in a Tensor: double or int64_t.
template <class F>
decltype(auto) with_storage_type(DType dtype, const F& f) {
  return is_floating(dtype) ? f(double{}) : f(int64_t{});
}

}  // namespace spmdcheck
