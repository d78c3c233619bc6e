#pragma once

#include <string_view>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck {

enum class CollectiveKind : uint8_t { all_gather, all_reduce, reduce_scatter, all_to_all };

std::string_view name_of(CollectiveKind kind);

struct Collective {
  int axis;
  CollectiveKind kind;
  /// Bytes that cross between ranks, over the whole mesh, with no padding.
  /// An all_reduce counts as a reduce_scatter and then an all_gather.
  int64_t bytes;

  friend bool operator==(const Collective&, const Collective&) = default;
};

struct Redistribution {
  std::vector<Tensor> pieces;
  std::vector<Collective> collectives;  ///< in the order run
};

/// Moves a tensor from one layout to other placements on the same mesh, one axis at a time.
/// Throws std::invalid_argument if the pieces do not fit `from`, or the tensor cannot be placed as `to`.
Redistribution redistribute(std::vector<Tensor> pieces, const Layout& from, const Placements& to);

}  // namespace spmdcheck
