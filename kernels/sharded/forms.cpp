#include "spmdcheck/kernels/sharded/sharded.h"

namespace spmdcheck::detail {

std::span<const BuiltinKernel> builtin_kernels() {
  static constexpr std::string_view kScatterAdd = "scatter_add(S(dim), R, R) -> S(dim)";
  static constexpr std::array<BuiltinKernel, 12> kKernels = {{
      {"argsort", "argsort", run_sort, true, "argsort(S(dim)) -> S(dim)"},
      {"gather", "gather", run_gather, true, "gather(S(dim), R) -> R\ngather(S(dim), R) -> P(sum)", "",
       "input"},
      {"gather_backward", "gather_backward", run_gather_backward, false,
       "gather_backward(R, S(dim), R) -> S(dim)", "input"},
      {"instance_norm", "instance_norm", run_instance_norm, true,
       "instance_norm(S(d), R, R) -> S(d), R, R if d >= 2"},
      {"instance_norm_backward", "instance_norm_backward", run_instance_norm_backward, true,
       "instance_norm_backward(S(d), S(d), R, R, R) -> S(d), R, R if d >= 2"},
      {"scatter_add", "scatter_add", run_scatter_add, false, kScatterAdd},
      {"scatter_add_deterministic", "scatter_add", run_scatter_add_in_order, true, kScatterAdd},
      {"scatter_reduce", "scatter_reduce", run_scatter_reduce, false,
       "scatter_reduce(S(dim), R, R) -> S(dim)"},
      {"sort", "sort", run_sort, true, "sort(S(dim)) -> S(dim), S(dim)"},
      {"sort_backward", "sort_backward", run_sort_backward, true},
      {"topk", "topk", run_topk, true, "topk(S(dim)) -> R, R"},
      {"topk_backward", "topk_backward", run_topk_backward, true, "topk_backward(R, R, S(dim)) -> S(dim)",
       "input"},
  }};
  return kKernels;
}

const BuiltinKernel* builtin_named(std::string_view name) {
  for (const BuiltinKernel& kernel : builtin_kernels()) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

std::vector<int> RankShare::axes_sharding(int input, int first, int last) const {
  const Layout& layout = input_layouts[input];
  std::vector<int> axes;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    const int dim = layout.placements[axis].dim_in(call.inputs[input].shape.size());
    if (dim >= first && dim <= last && layout.mesh[axis] > 1) axes.push_back(axis);
  }
  return axes;
}

std::vector<Extent> RankShare::extents(int input, int dim, const Communicator& group) const {
  std::vector<Extent> extents;
  for (const int member : group.members())
    extents.push_back(local_extent(call.inputs[input].global_shape, input_layouts[input], member, dim));
  return extents;
}

void copy_runs(const RankShare& share, const void* from, int from_width, void* to, int to_width,
               const std::vector<Run>& runs) {
  int64_t longest = 0;
  for (const Run& run : runs) longest = std::max(longest, run.count);
  if (longest == 0) return;
  const DeviceBuffer list(share.device, runs);
  share.kernels.copy_runs({from, to, from_width, to_width, list.data<Run>(), std::ssize(runs), longest});
}

}  // namespace spmdcheck::detail
