// The plain data behind spmdcheck/kernel.h.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "spmdcheck/core/dtype.h"
#include "spmdcheck/core/shape.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): CUDA's and NCCL's names
struct CUstream_st;
struct ncclComm;
struct __half;
struct __nv_bfloat16;
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace spmdcheck::detail {

struct Piece {
  const char* name = "";
  bool present = false;
  void* data = nullptr;
  DType dtype = DType::float32;
  Shape shape = {};
  Shape global_shape = {};
  Shape offsets = {};
  /// If it is not a view, it is contiguous and has no `strides`.
  bool is_view = false;
  Shape strides = {};
};

struct AttrData {
  const char* name;
  /// Null for a number.
  const char* text;
  bool is_real;
  double real;
  int64_t integer;
};

struct CallData {
  const Piece* inputs;
  int input_count;
  const Piece* outputs;
  int output_count;
  const AttrData* attrs;
  int attr_count;
  CUstream_st* stream;
  int rank;
  int ranks;
  ncclComm* comm;
};

/// The kernel does not support the dtype of the tensor that the message names.
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// `byte_size`, for code that is not linked with the library.
constexpr int width_of(DType dtype) {
  if (dtype == DType::float64 || dtype == DType::int64) return 8;
  if (dtype == DType::float32 || dtype == DType::int32) return 4;
  return dtype == DType::boolean ? 1 : 2;
}

template <class T>
constexpr bool can_view(DType dtype) {
  if constexpr (std::is_same_v<T, __half>) {
    return dtype == DType::float16;
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return dtype == DType::bfloat16;
  } else if constexpr (std::is_same_v<T, bool>) {
    return dtype == DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return is_floating(dtype) && sizeof(T) == width_of(dtype);
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1 || (sizeof(T) == width_of(dtype) && (std::is_unsigned_v<T> || !is_floating(dtype)));
  } else {
    return true;
  }
}

}  // namespace spmdcheck::detail
