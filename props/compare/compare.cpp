#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/compare/comparison.h"

namespace spmdcheck::detail {
namespace {

/// The last to be assembled comes first, since "is 2 and should be 1" is the clearest thing to say.
void assemble_from(const Layout& layout, size_t output, const Tensor& dense, std::span<const Tensor> pieces,
                   int axis, const std::function<void(const Comparison&)>& take) {
  const Placement placement = layout.placements[axis];
  const int ranks = layout.mesh[axis];
  const std::vector<Tensor> joined = join_axis(pieces, ranks, placement, layout.split);
  if (axis == 0) {
    take({output, joined[0], dense});
  } else {
    assemble_from(layout, output, dense, joined, axis - 1, take);
  }
  const int stride = rank_count(layout.mesh) / static_cast<int>(pieces.size());
  for (int i = 0; placement.is_replicate() && i < std::ssize(pieces); ++i) {
    const int first = i - i % ranks;
    if (i != first) take({output, pieces[i], pieces[first], i * stride, first * stride});
  }
}

/// Two values, with no more digits than tell them apart.
std::pair<std::string, std::string> told_apart(const Tensor& a, const Tensor& b, int64_t at) {
  if (is_floating(a.dtype()) && is_floating(b.dtype()) && std::isfinite(a.get(at) - b.get(at))) {
    std::pair texts(short_number(a.get(at)), short_number(b.get(at)));
    if (texts.first != texts.second) return texts;
  }
  return {element_to_string(a, at), element_to_string(b, at)};
}

}  // namespace

std::optional<Outcome> shape_fault(const Case& c, const Outputs& dense, const Pieces& outputs) {
  for (size_t o = 0; o < dense.size(); ++o) {
    if (auto fault = missing_dim(c, o, dense[o].shape())) return fault;
    for (int rank = 0; rank < std::ssize(outputs[o]); ++rank) {
      if (auto fault = wrong_piece(c, o, rank, outputs[o][rank].type(), dense[o].type())) return fault;
    }
  }
  return std::nullopt;
}

void for_each_comparison(const Case& c, const Outputs& dense, const Pieces& outputs,
                         const std::function<void(const Comparison&)>& take) {
  for (size_t o = 0; o < dense.size(); ++o) {
    if (!has_turns(c.outputs[o])) {
      assemble_from(c.layout(c.outputs[o]), o, dense[o], outputs[o], c.mesh.size() - 1, take);
      continue;
    }
    const Reordered order = in_cutting_order(c.layout(c.outputs[o]));
    assemble_from(order.layout, o, dense[o], order.arranged(outputs[o]), c.mesh.size() - 1,
                  [&](const Comparison& pair) {
                    if (pair.rank < 0) return take(pair);
                    take({o, pair.got, pair.wanted, order.ranks[pair.rank], order.ranks[pair.first_replica]});
                  });
  }
}

int64_t next_difference(const Tensor& a, const Tensor& b, int64_t from) {
  if (from == 0 && a == b) return -1;
  const bool integers = !is_floating(a.dtype()) && !is_floating(b.dtype());
  for (int64_t i = from; i < a.numel(); ++i) {
    const bool equal = integers ? a.values<int64_t>()[i] == b.values<int64_t>()[i]
                                : a.get(i) == b.get(i) || (std::isnan(a.get(i)) && std::isnan(b.get(i)));
    if (!equal) return i;
  }
  return -1;
}

Outcome wrong_value(const Case& c, const Comparison& comparison, int64_t at) {
  const Shape& shape = comparison.got.shape();
  const std::string element =
      c.op->outputs[comparison.output] + (shape.empty() ? "" : to_string(coordinates(shape, at)));
  const auto [got, wanted] = told_apart(comparison.got, comparison.wanted, at);
  if (comparison.rank < 0)
    return {Status::wrong_values, fmt::format("{} is {} and should be {}", element, got, wanted), -1,
            Element{c.op->outputs[comparison.output], at}};
  return {Status::wrong_values,
          fmt::format("{} is {} on rank {} but {} on rank {}, and they should be replicas", element, got,
                      comparison.rank, wanted, comparison.first_replica),
          comparison.rank};
}

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (int64_t at = 0; at < tensor.numel(); ++at) {
    if (std::isfinite(tensor.get(at))) largest = std::max(largest, std::abs(tensor.get(at)));
  }
  return largest;
}

std::optional<Tensor> assembled(const std::vector<std::optional<Tensor>>& pieces, const Layout& layout) {
  std::vector<Tensor> all;
  for (const std::optional<Tensor>& piece : pieces) {
    if (!piece) return std::nullopt;
    all.push_back(*piece);
  }
  try {
    return assemble(all, layout);
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

}  // namespace spmdcheck::detail
