// Between cases and jobs: tensors as the bytes that a device holds.
#pragma once

#include "spmdcheck/kernels/run/job.h"
#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// Rounds to the dtype.
Bytes encode(const Tensor& tensor);
Tensor decode(const Bytes& bytes, const Shape& shape, DType dtype);

/// The outputs are to have the shapes and dtypes of `dense`.
Job job_of(const Case& c, const Outputs& dense);

/// Every rank must have finished.
Pieces outputs_of(const Job& job, const Reply& reply);

}  // namespace spmdcheck::detail
