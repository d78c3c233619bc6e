#include "spmdcheck/oracles/ops/common/common.h"

namespace spmdcheck::detail {

Rows::Rows(const Tensor& tensor, DimSet dims, DType dtype)
    : source_(tensor, {tensor.shape(), dtype}), view_(Shape{}) {
  const View whole(tensor.shape());
  for (bool along : {false, true}) {
    for (int d = 0; d < tensor.ndim(); ++d) {
      if (dims[d] != along) continue;
      view_.shape.push_back(whole.shape[d]);
      view_.strides.push_back(whole.strides[d]);
      (along ? length_ : count_) *= whole.shape[d];
    }
  }
  if (view_.strides != whole.strides) moved_ = read(source_.tensor(), view_);
}

}  // namespace spmdcheck::detail
