#pragma once

#include <optional>

#include "spmdcheck/oracles/choices.h"
#include "spmdcheck/oracles/ops/common/views.h"

namespace spmdcheck::detail {

inline DimSet dims_from(int begin, int end) { return DimSet((1U << end) - (1U << begin)); }
inline DimSet only_dim(int dim) { return dims_from(dim, dim + 1); }

/// A tensor as one row for each position along the other dims, holding all its elements along `dims`.
class Rows {
 public:
  /// The elements are cast to `dtype`. The tensor must outlive this.
  Rows(const Tensor& tensor, DimSet dims, DType dtype);
  Rows(const Tensor& tensor, DimSet dims) : Rows(tensor, dims, tensor.dtype()) {}

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }

  template <class T>
  std::span<const T> row(int64_t i) const {
    return elements().values<T>().subspan(i * length_, length_);
  }

  /// Sets `out`, which has as many elements as the tensor, to each row as `edit(i, row)` leaves it.
  template <class T, class F>
  void edit(Tensor& out, const F& edit) const {
    std::optional<Tensor> moved = moved_;
    if (!moved) out.copy(0, elements(), 0, out.numel());
    const std::span<T> rows = (moved ? *moved : out).values<T>();
    for (int64_t i = 0; i < count_; ++i) edit(i, rows.subspan(i * length_, length_));
    if (moved) write(out, view_, *moved);
  }

 private:
  const Tensor& elements() const { return moved_ ? *moved_ : source_.tensor(); }

  Conformed source_;
  View view_;
  std::optional<Tensor> moved_;
  int64_t count_ = 1;
  int64_t length_ = 1;
};

}  // namespace spmdcheck::detail
