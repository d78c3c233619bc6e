#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/layout/layout.h"

namespace spmdcheck {
namespace {

void split_from(const Tensor& whole, const Layout& layout, int axis, uint64_t seed, detail::TermStyle style,
                std::vector<Tensor>& pieces) {
  const int ranks = layout.mesh[axis];
  const Placement placement = layout.placements[axis];
  std::vector<Tensor> terms;
  if (placement.is_partial()) {
    Rng rng(seed);
    style.nonnegative = has_norm(layout.placements);
    terms = detail::draw_terms(whole, placement, ranks, rng, style);
  }
  for (int rank = 0; rank < ranks; ++rank) {
    Tensor piece = placement.is_shard()     ? detail::piece_of(whole, placement, ranks, rank, layout.split)
                   : placement.is_partial() ? std::move(terms[rank])
                                            : Tensor(whole);
    if (axis + 1 == layout.mesh.size()) {
      pieces.push_back(std::move(piece));
    } else {
      split_from(piece, layout, axis + 1, derive_seed(seed, placement.is_replicate() ? 0 : rank), style,
                 pieces);
    }
  }
}

}  // namespace

std::vector<Tensor> split(const Tensor& whole, const Layout& layout, uint64_t seed) {
  return detail::split_in_style(whole, layout, seed, {});
}

std::vector<Tensor> detail::split_in_style(const Tensor& whole, const Layout& layout, uint64_t seed,
                                           TermStyle style) {
  detail::require_splittable(whole.shape(), whole.dtype(), layout);
  if (has_norm(layout.placements) && first_negative(whole) >= 0)
    throw std::invalid_argument("a negative value is no norm");
  std::vector<Tensor> pieces;
  if (has_turns(layout.placements)) {
    const Reordered reordered = in_cutting_order(layout);
    std::vector<Tensor> cut = split_in_style(whole, reordered.layout, seed, style);
    pieces.resize(cut.size(), Tensor({}, whole.dtype()));
    for (size_t i = 0; i < cut.size(); ++i) pieces[reordered.ranks[i]] = std::move(cut[i]);
    return pieces;
  }
  pieces.reserve(rank_count(layout.mesh));
  split_from(whole, layout, 0, seed, style, pieces);
  return pieces;
}

Tensor assemble(std::span<const Tensor> pieces, const Layout& layout) {
  detail::whole_shape(pieces, layout);
  if (has_turns(layout.placements)) {
    const detail::Reordered reordered = detail::in_cutting_order(layout);
    return assemble(reordered.arranged(pieces), reordered.layout);
  }
  std::vector<Tensor> joined;
  for (int axis = layout.mesh.size() - 1; axis >= 0; --axis) {
    joined = detail::join_axis(pieces, layout.mesh[axis], layout.placements[axis], layout.split);
    pieces = joined;
  }
  return std::move(joined[0]);
}

}  // namespace spmdcheck
