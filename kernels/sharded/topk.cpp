// Along a sharded dim: each rank selects at most k candidates, one all_gather pools them with their global
// indices, and each rank selects again. Candidates are pooled in rank order, so ties go to the lowest index.
#include "spmdcheck/kernels/sharded/sharded.h"

namespace spmdcheck::detail {

void run_topk(const RankShare& share) {
  const Piece& input = share.input(0);
  const int dim = share.attr<int>("dim");
  Selection selection{input, dim, share.attr<bool>("largest"), share.output(0), share.output(1)};
  selection.sorted = share.attr<bool>("sorted");
  Communicator group = share.world.along(share.axes_sharding(0, dim, dim));
  if (group.size() == 1 || numel(selection.indices.shape) == 0) return share.kernels.topk(selection);

  std::vector<int64_t> kept;
  int64_t pooled = 0;
  for (const Extent& extent : share.extents(0, dim, group))
    pooled += kept.emplace_back(std::min(extent.size, selection.indices.shape[dim]));
  const Lanes lanes(input.shape, dim);
  const int width = width_of(input.dtype);
  const int64_t most = *std::max_element(kept.begin(), kept.end()) * lanes.count();
  const int64_t words = most + words_for(most * width);

  // A message is the indices, and then the values. A rank with fewer candidates leaves the rest unused.
  const DeviceBuffer own(share.device, 8 * words);
  const Shape own_shape = with_size(input.shape, dim, kept[group.rank()]);
  share.kernels.topk(
      {input, dim, selection.descending, piece_at(own.data() + 8 * most, input.dtype, own_shape),
       piece_at(own.data(), DType::int64, own_shape), nullptr, input.offsets[dim], /*sorted=*/false});
  const DeviceBuffer all(share.device, 8 * words * group.size());
  group.all_gather(own.data(), all.data(), words, DType::int64);

  const auto pool = [&](int64_t part, int bytes, const DeviceBuffer& into) {
    std::vector<Run> runs;
    for (int64_t outer = 0, to = 0; outer < lanes.outer; ++outer) {
      for (int rank = 0; rank < group.size(); ++rank) {
        const int64_t count = kept[rank] * lanes.inner;
        runs.push_back({8 * words * rank + part + outer * count * bytes, to * bytes, count});
        to += count;
      }
    }
    copy_runs(share, all.data(), bytes, into.data(), bytes, runs);
  };
  const DeviceBuffer origins(share.device, pooled * lanes.count() * 8);
  const DeviceBuffer candidates(share.device, pooled * lanes.count() * width);
  pool(0, 8, origins);
  pool(8 * most, width, candidates);
  selection.input = piece_at(candidates.data(), input.dtype, with_size(input.shape, dim, pooled));
  selection.origins = origins.data<int64_t>();
  share.kernels.topk(selection);
}

}  // namespace spmdcheck::detail
