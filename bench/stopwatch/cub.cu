// The baseline for sort and topk on a GPU: CUB's stable sorts, of float32 along the last dim. Its top k are
// the first k of a sort.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>

#include "../../kernels/cuda/common.cuh"

namespace spmdcheck::cuda {
namespace {

__global__ void number(int64_t count, int size, int64_t* positions, int* starts) {
  for (int64_t i = grid_thread(); i <= count; i += grid_threads()) {
    if (i < count) positions[i] = static_cast<int>(i) % size;
    if (static_cast<int>(i) % size == 0) starts[static_cast<int>(i) / size] = static_cast<int>(i);
  }
}

class CubKernels final : public KernelSet {
 public:
  explicit CubKernels(cudaStream_t stream) : stream_(stream) {}

  void sort(const Selection& selection) override {
    const Lanes lanes(selection.input.shape, selection.dim);
    if (selection.input.dtype != DType::float32 || lanes.inner != 1) decline();
    const auto count = static_cast<int>(numel(selection.input.shape));
    const int64_t k = size_along(selection.indices.shape, selection.dim);
    const bool all = k == lanes.size;
    const Scratch<int64_t> positions(count, stream_);
    const Scratch<int> starts(lanes.outer + 1, stream_);
    const Scratch<float> spare_values(all && selection.values.data != nullptr ? 0 : count, stream_);
    const Scratch<int64_t> spare_indices(all ? 0 : count, stream_);
    float* values = spare_values.get() != nullptr ? spare_values.get() : data_of<float>(selection.values);
    int64_t* indices = all ? data_of<int64_t>(selection.indices) : spare_indices.get();
    stream_.for_each(number, count + 1, int64_t{count}, static_cast<int>(lanes.size), positions.get(),
                     starts.get());

    const float* keys = data_of<float>(selection.input);
    const int64_t* from = positions.get();
    const int* begins = starts.get();
    const cudaStream_t stream = stream_;
    size_t bytes = 0;
    const auto run = [&](void* room) {
      using Radix = cub::DeviceRadixSort;
      using Segmented = cub::DeviceSegmentedSort;
      if (lanes.outer == 1) {
        return selection.descending
                   ? Radix::SortPairsDescending(room, bytes, keys, values, from, indices, count, 0, 32,
                                                stream)
                   : Radix::SortPairs(room, bytes, keys, values, from, indices, count, 0, 32, stream);
      }
      return selection.descending
                 ? Segmented::StableSortPairsDescending(room, bytes, keys, values, from, indices, count,
                                                        lanes.outer, begins, begins + 1, stream)
                 : Segmented::StableSortPairs(room, bytes, keys, values, from, indices, count, lanes.outer,
                                              begins, begins + 1, stream);
    };
    check(run(nullptr));
    const Scratch<std::byte> room(static_cast<int64_t>(bytes) + 1, stream_);
    check(run(room.get()));
    if (all) return;
    const auto keep_first = [&](void* to, const void* sorted, size_t width) {
      check(cudaMemcpy2DAsync(to, k * width, sorted, lanes.size * width, k * width, lanes.outer,
                              cudaMemcpyDeviceToDevice, stream));
    };
    keep_first(selection.values.data, values, sizeof(float));
    keep_first(selection.indices.data, indices, sizeof(int64_t));
  }
  void topk(const Selection& selection) override { sort(selection); }

  void gather(const Piece&, const Picks&, const Piece&) override { decline(); }
  void place(const Picks&, const Piece&, const Piece&) override { decline(); }
  void scatter(const Scatter&) override { decline(); }
  void scatter_in_order(const Scatter&) override { decline(); }
  void count_keys(const Piece&, int, bool, const uint64_t*, int64_t, const Piece&) override { decline(); }
  void copy_runs(const RunCopy&) override { decline(); }
  void moments(const Piece&, Moments*) override { decline(); }
  void normalize(const InstanceNorm&, const Moments*, int) override { decline(); }
  void gradient_sums(const InstanceNormBackward&, GradientSums*) override { decline(); }
  void gradients(const InstanceNormBackward&, const GradientSums*, int64_t) override { decline(); }

 private:
  [[noreturn]] static void decline() { throw Declined("this call"); }

  Stream stream_;
};

}  // namespace

extern "C" KernelSet* spmdcheck_kernels(CUstream_st* stream) { return new CubKernels(stream); }

}  // namespace spmdcheck::cuda
