// Two ways to lower scatter_add for a compiler that has only a plain scatter, as weighed in
// pytorch/TensorRT#2740. The first is refuted, and the second holds.
#include <spmdcheck/props/kernels.h>

#include <iostream>

namespace {

using namespace spmdcheck;

/// A plain scatter into zeros, of the elements of `index` that lie at [first, last) along dim.
/// Where indices collide, the last write wins.
Tensor scatter_into_blank(const OpCall& call, int64_t first, int64_t last) {
  const Tensor& index = call.input(1);
  const Tensor& src = call.input(2);
  Tensor blank(call.input(0).shape(), call.input(0).dtype());
  const auto offset_in = [](const Tensor& tensor, const Shape& at) {
    int64_t offset = 0;
    for (int d = 0; d < at.size(); ++d) offset = offset * tensor.shape()[d] + at[d];
    return offset;
  };
  const Lanes lanes(index.shape(), call.dim());
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    for (int64_t step = first; step < last; ++step) {
      const int64_t i = lanes.start(lane) + step * lanes.inner;
      const Shape at = coordinates(index.shape(), i);
      blank.set(offset_in(blank, with_size(at, call.dim(), index.values<int64_t>()[i])),
                src.get(offset_in(src, at)));
    }
  }
  return blank;
}

Tensor add(Tensor a, const Tensor& b) {
  for (int64_t i = 0; i < a.numel(); ++i) a.set(i, a.get(i) + b.get(i));
  return a;
}

int64_t slices_of(const OpCall& call) { return size_along(call.input(1).shape(), call.dim()); }

Outputs blank_then_add(const OpCall& call) {
  return outputs(add(call.input(0), scatter_into_blank(call, 0, slices_of(call))));
}

/// One slice has one element in each lane, so nothing in it can collide.
Outputs slice_by_slice(const OpCall& call) {
  Tensor out = call.input(0);
  for (int64_t i = 0; i < slices_of(call); ++i) out = add(out, scatter_into_blank(call, i, i + 1));
  return outputs(std::move(out));
}

}  // namespace

int main() {
  const char* guard = "input.dtype == 'float32' and input.ndim > 0 and index.shape[dim] <= 300";
  const Result blank = check_function("scatter_add", blank_then_add, guard);
  const Result sliced = check_function("scatter_add", slice_by_slice, guard);
  std::cout << "Scatter into a blank tensor, then add\n" << to_string(blank);
  std::cout << "\nOne slice of the index at a time\n" << to_string(sliced);
  return blank.verdict == Verdict::refuted && sliced.verdict == Verdict::holds ? 0 : 1;
}
