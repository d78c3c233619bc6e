// Where each element of an index points.
#pragma once

#include "common.cuh"

namespace spmdcheck::cuda {

struct Pick {
  /// The offset in the indexed tensor, or -1 if the index falls outside this piece of it.
  int64_t aimed;
  /// The offset of the same coordinates in the tensor that goes with the index.
  int64_t beside;
};

class PickMap {
 public:
  PickMap(const Picks& picks, const Shape& target, const Shape& beside)
      : count(numel(picks.index.shape)),
        index_(picks.index.data),
        wide_(picks.index.dtype == DType::int64),
        first_(picks.first),
        slots_(size_along(target, picks.dim)),
        slot_stride_(Lanes(target, picks.dim).inner) {
    // From the innermost dim out, merging those that every tensor steps through evenly: each costs a
    // division.
    for (int d = picks.index.shape.size() - 1; d >= 0 && count > 0; --d) {
      const Dim dim{picks.index.shape[d], d == picks.dim ? 0 : Lanes(target, d).inner,
                    Lanes(beside, d).inner};
      Dim& last = dims_[ndim_ > 0 ? ndim_ - 1 : 0];
      if (ndim_ > 0 && dim.target == last.target * last.size && dim.beside == last.beside * last.size) {
        last.size *= dim.size;
      } else if (dim.size > 1) {
        dims_[ndim_++] = dim;
      }
    }
  }

  __device__ Pick operator[](int64_t i) const {
    const int64_t slot =
        (wide_ ? static_cast<const int64_t*>(index_)[i] : static_cast<const int32_t*>(index_)[i]) - first_;
    Pick pick{0, 0};
    // A fixed count lets the compiler keep the dims among the kernel's parameters.
#pragma unroll
    for (int d = 0; d < kMaxDims; ++d) {
      if (d >= ndim_) break;
      const int64_t rest = d + 1 < ndim_ ? i / dims_[d].size : 0;
      const int64_t at = i - rest * dims_[d].size;
      pick.aimed += at * dims_[d].target;
      pick.beside += at * dims_[d].beside;
      i = rest;
    }
    pick.aimed = slot >= 0 && slot < slots_ ? pick.aimed + slot * slot_stride_ : -1;
    return pick;
  }

  int64_t count;

 private:
  struct Dim {
    int64_t size;
    int64_t target;
    int64_t beside;
  };

  const void* index_;
  bool wide_;
  int ndim_ = 0;
  int64_t first_;
  int64_t slots_;
  int64_t slot_stride_;
  Dim dims_[kMaxDims] = {};
};

}  // namespace spmdcheck::cuda
