#pragma once

#include "spmdcheck/core/tensor.h"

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

}  // namespace spmdcheck::detail
