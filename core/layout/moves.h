// Changing a tensor's placements one mesh axis at a time, reckoned from shapes alone.
#pragma once

#include <optional>
#include <vector>

#include "spmdcheck/core/redistribute.h"

namespace spmdcheck::detail {

/// Nothing for a change that each rank makes by itself.
std::optional<CollectiveKind> collective_for(Placement from, Placement to);

/// Whether an earlier axis cannot take or give up `outer` while a later one is placed as `inner`.
bool blocks(Placement inner, Placement outer);

Placements with_wrapped_dims(Placements placements, int ndim);

/// What a change along one axis sends, counted as `Collective::bytes` is. Dims must be wrapped.
int64_t bytes_to_move(const Shape& shape, DType dtype, const Layout& from, int axis, Placement to);

struct Move {
  int axis;
  Placement from;
  Placement to;
  int64_t bytes;
};

struct Route {
  std::vector<Move> moves;
  int64_t bytes = 0;
};

/// The order of slices, gathers and reductions that moves fewest bytes; if `direct`, also of all_to_alls and
/// reduce_scatters. Nothing if a Partial would have to be made. Dims must be wrapped.
std::optional<Route> cheapest_route(const Shape& shape, DType dtype, const Layout& from, const Placements& to,
                                    bool direct);

}  // namespace spmdcheck::detail
