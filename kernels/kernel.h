// What a kernel's entry point is given. It is all inline, so a kernel links nothing of spmdcheck's.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "spmdcheck/kernels/backend/call_data.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif
#endif

namespace spmdcheck {

/// One rank's piece of a tensor, in device memory. It is contiguous and row-major, but for an input under
/// `--strided`.
/// A dim may count from the end. A 0-dim tensor has size 1 along dim 0.
class DeviceTensor {
 public:
  explicit DeviceTensor(const detail::Piece& piece) : piece_(&piece) {}

  /// False for an optional input that is absent. Its data is null, and it has no elements.
  explicit operator bool() const { return piece_->present; }

  /// If T is a number type that does not fit the dtype, the case is set aside as one that the kernel does
  /// not support. An unsigned type fits any dtype of its size; void, char and structs fit all.
  template <class T>
  T* data() const {
    if (piece_->present && !detail::can_view<std::remove_cv_t<T>>(piece_->dtype)) {
      throw detail::Declined(piece_->name);
    }
    return static_cast<T*>(piece_->data);
  }

  DType dtype() const { return piece_->dtype; }
  int ndim() const { return piece_->shape.size(); }
  int64_t numel() const { return piece_->present ? spmdcheck::numel(piece_->shape) : 0; }
  int64_t size(int64_t dim) const { return along(piece_->shape, dim, 1); }
  /// In elements.
  int64_t stride(int64_t dim) const {
    return piece_->is_view ? along(piece_->strides, dim, 1) : Lanes(piece_->shape, wrapped(dim)).inner;
  }

  /// The size of the whole tensor, and where this piece starts in it.
  int64_t global_size(int64_t dim) const { return along(piece_->global_shape, dim, 1); }
  int64_t offset(int64_t dim) const { return along(piece_->offsets, dim, 0); }

 private:
  int wrapped(int64_t dim) const {
    const int dims = ndim() > 0 ? ndim() : 1;
    if (dim < -dims || dim >= dims) {
      throw std::out_of_range(std::string(piece_->name) + " has no dim " + std::to_string(dim));
    }
    return static_cast<int>(dim < 0 ? dim + dims : dim);
  }
  int64_t along(const Shape& sizes, int64_t dim, int64_t scalar) const {
    const int at = wrapped(dim);
    return sizes.empty() ? scalar : sizes[at];
  }

  const detail::Piece* piece_;
};

/// One run of a kernel on one rank. Inputs must be left as they are; outputs start uninitialised.
class Call {
 public:
  explicit Call(const detail::CallData& data) : data_(&data) {}

  DeviceTensor input(int i) const { return pick(data_->inputs, data_->input_count, i, "input"); }
  DeviceTensor output(int i) const { return pick(data_->outputs, data_->output_count, i, "output"); }

  /// T is a number type or bool; or for a text, std::string, std::string_view or const char*.
  /// `dim` is made non-negative.
  template <class T>
  T attr(std::string_view name) const {
    constexpr bool kNumber = std::is_arithmetic_v<T>;
    for (int i = 0; i < data_->attr_count; ++i) {
      const detail::AttrData& attr = data_->attrs[i];
      if (name != attr.name || kNumber != (attr.text == nullptr)) continue;
      if constexpr (kNumber) {
        return attr.is_real ? static_cast<T>(attr.real) : static_cast<T>(attr.integer);
      } else {
        return T(attr.text);
      }
    }
    throw std::out_of_range("the op has no attribute '" + std::string(name) + "' that is a " +
                            (kNumber ? "number" : "text"));
  }

  /// A cudaStream_t.
  CUstream_st* stream() const { return data_->stream; }

  int rank() const { return data_->rank; }
  int ranks() const { return data_->ranks; }
  /// An ncclComm_t of all the ranks. Only a kernel that is checked against a rule has one.
  ncclComm* comm() const { return data_->comm; }

 private:
  static DeviceTensor pick(const detail::Piece* pieces, int count, int i, const char* what) {
    if (i < 0 || i >= count) {
      throw std::out_of_range(std::string("the op has no ") + what + " " + std::to_string(i));
    }
    return DeviceTensor(pieces[i]);
  }

  const detail::CallData* data_;
};

}  // namespace spmdcheck

#ifdef __CUDACC__
/// The entry point, which the kernel's file defines.
extern "C" void launch(const spmdcheck::Call& call);
#endif
