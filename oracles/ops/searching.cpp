// Finding values among sorted ones.

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

OutputTypes bucketize_types(const TypeCall& call) {
  require_not_bool(call.input(0), "input");
  require_dtype(call.input(1), "boundaries", call.input(0).dtype, "input");
  require_ndim(call.input(1), "boundaries", 1, 1);
  return {{call.input(0).shape, call.attr<bool>("out_int32") ? DType::int32 : DType::int64}};
}

/// By bisection, which is also what a rank does with terms that are not sorted. NaN is past them all.
void bucketize(const OpCall& call, Outputs& out) {
  require_known_values(call);
  const bool right = call.attr<bool>("right");
  with_storage_type(call.input(0).dtype(), [&]<class T>(T) {
    const std::span<const T> boundaries = call.input(1).values<T>();
    std::ranges::transform(call.input(0).values<T>(), out[0].values<int64_t>().begin(), [&](T value) {
      int64_t low = 0;
      for (int64_t high = std::ssize(boundaries); low < high;) {
        const int64_t middle = (low + high) / 2;
        const bool is_past = right ? boundaries[middle] > value : boundaries[middle] >= value;
        is_past ? high = middle : low = middle + 1;
      }
      return low;
    });
  });
}

void whole_bucketize(const OpCall& call) {
  with_storage_type(call.input(1).dtype(), [&]<class T>(T) {
    if (!std::ranges::is_sorted(call.input(1).values<T>()))
      throw OpError("boundaries must be in rising order");
  });
}

Sketch draw_bucketize(Choices& choices) {
  const TensorType input{choices.shape(), draw_numeric_dtype(choices)};
  return {{input, TensorType{{choices.size()}, input.dtype}},
          {{"out_int32", choices.rarely()}, {"right", choices.flag()}}};
}

}  // namespace

std::vector<Op> searching_ops() {
  return {{.name = "bucketize",
           .inputs = {unbounded("input"), finite_input("boundaries", Domain::sorted)},
           .attrs = {{"out_int32", AttrKind::boolean, false}, {"right", AttrKind::boolean, false}},
           .types = bucketize_types,
           .compute = bucketize,
           .draw = draw_bucketize,
           .copies = true,
           .check_whole = whole_bucketize,
           .formula = formulas::bucketize}};
}

}  // namespace spmdcheck::detail
