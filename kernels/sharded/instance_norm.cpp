// With a spatial dim sharded, only the statistics of each instance cross between ranks.
#include "spmdcheck/kernels/sharded/sharded.h"

namespace spmdcheck::detail {
namespace {

template <class T>
constexpr int64_t kBytes = sizeof(T);

Communicator spatial_group(const RankShare& share, int input) {
  return share.world.along(share.axes_sharding(input, 2, kMaxDims));
}

}  // namespace

/// Moments are gathered and merged, not summed: a sum of squares would lose a small spread to a large mean.
void run_instance_norm(const RankShare& share) {
  const InstanceNorm norm{share.input(0),  share.input(1),  share.input(2), share.attr<float>("eps"),
                          share.output(0), share.output(1), share.output(2)};
  Communicator group = spatial_group(share, 0);
  if (group.size() == 1 && share.kernels.normalize_whole(norm)) return;
  const int64_t instances = numel(norm.mean.shape);
  const DeviceBuffer moments(share.device, group.size() * instances * kBytes<Moments>);
  Moments* own = moments.data<Moments>() + group.rank() * instances;
  share.kernels.moments(norm.input, own);
  if (group.size() > 1)
    group.all_gather(own, moments.data(), instances * kBytes<Moments> / kBytes<float>, DType::float32);
  share.kernels.normalize(norm, moments.data<Moments>(), group.size());
}

void run_instance_norm_backward(const RankShare& share) {
  const InstanceNormBackward norm{share.input(0), share.input(1),  share.input(2),  share.input(3),
                                  share.input(4), share.output(0), share.output(1), share.output(2)};
  Communicator group = spatial_group(share, 1);
  const int64_t bytes = numel(norm.mean.shape) * kBytes<GradientSums>;
  const DeviceBuffer sums(share.device, bytes);
  share.kernels.gradient_sums(norm, sums.data<GradientSums>());
  if (group.size() > 1)
    group.all_reduce(sums.data(), sums.data(), bytes / kBytes<float>, DType::float32, Reduction::sum);
  share.kernels.gradients(norm, sums.data<GradientSums>(), Lanes(norm.input.global_shape, 1).inner);
}

}  // namespace spmdcheck::detail
