// A claim has no tape, so its sizes are edited directly, and the op rejects the edits that do not fit.
#include <map>
#include <numeric>

#include "spmdcheck/props/shrink/shrink.h"

namespace spmdcheck::detail {
namespace {

/// In elements checked.
constexpr int64_t kBudget = 40'000'000;
constexpr int64_t kCheap = 200'000;

/// A number in a claim that sets, or may set, a size.
struct Size {
  int64_t value;
  /// Over how many ranks it is cut.
  int ranks;
  bool even;
  bool filled;
};

Size size_of(const Claim& claim, const Shape& shape, const Placements& placements, int dim) {
  Size size{shape[dim], 1, true, true};
  for (int axis = 0; axis < placements.size(); ++axis)
    size.ranks *= placements[axis].dim_in(shape.size()) == dim ? claim.mesh[axis] : 1;
  for (int rank = 0; size.ranks > 1 && rank < rank_count(claim.mesh); ++rank) {
    const int64_t piece = local_extent(shape, claim.layout(placements), rank, dim).size;
    size.even &= piece * size.ranks == size.value;
    size.filled &= piece > 0;
  }
  return size;
}

/// Calls `edit(size)` for each of the claim's sizes in turn, and puts what it returns in that place.
template <class F>
void edit_sizes(Claim& claim, const F& edit) {
  const auto edit_shape = [&](Shape& shape, const Placements& placements) {
    const Shape before = shape;
    for (int dim = 0; dim < shape.size(); ++dim)
      shape[dim] = before[dim] > 0 ? edit(size_of(claim, before, placements, dim)) : before[dim];
  };
  for (std::optional<Operand>& input : claim.inputs) {
    if (input && !input->values) edit_shape(input->type.shape, input->placements);
  }
  for (const AttrSpec& spec : claim.op->attrs) {
    if (spec.kind == AttrKind::output_shape) {
      Shape shape = claim.attrs.get<Shape>(spec.name);
      edit_shape(shape, claim.outputs[0]);
      claim.attrs.set(spec.name, shape);
    } else if (spec.kind == AttrKind::integer) {
      const int64_t value = claim.attrs.get<int64_t>(spec.name);
      if (value != 0 && value > -kMaxElements && value < kMaxElements)
        claim.attrs.set(spec.name, (value < 0 ? -1 : 1) * edit(Size{std::abs(value), 1, true, true}));
    }
  }
}

std::vector<Size> sizes_of(Claim claim) {
  std::vector<Size> sizes;
  edit_sizes(claim, [&](const Size& size) { return sizes.emplace_back(size).value; });
  return sizes;
}

/// Positions among a claim's sizes, which have one value and change together.
using Group = std::vector<size_t>;

/// For each value: all its places, the sharded ones, the others, and each of those and each pair alone.
std::vector<Group> groups_of(const std::vector<Size>& sizes) {
  std::map<int64_t, std::array<Group, 2>, std::greater<>> by_value;
  for (size_t at = 0; at < sizes.size(); ++at) {
    if (sizes[at].value > 2) by_value[sizes[at].value][sizes[at].ranks > 1 ? 1 : 0].push_back(at);
  }
  std::vector<Group> groups;
  const auto add = [&](Group group, const Group& more = {}) {
    group.insert(group.end(), more.begin(), more.end());
    if (!group.empty() && std::find(groups.begin(), groups.end(), group) == groups.end())
      groups.push_back(std::move(group));
  };
  for (const auto& [value, places] : by_value) add(places[0], places[1]);
  for (const auto& [value, places] : by_value) {
    const auto& [whole, sharded] = places;
    add(whole);
    add(sharded);
    for (size_t i = 0; i < whole.size(); ++i) {
      add({whole[i]});
      add({whole[i]}, sharded);
      for (size_t j = 0; j < i; ++j) add({whole[j], whole[i]});
    }
  }
  return groups;
}

/// From the least.
std::vector<int64_t> smaller_values(int64_t value, int64_t ranks) {
  std::vector<int64_t> values = {2,        3, 4, ranks, ranks + 1, 2 * ranks - 1, 2 * ranks, 2 * ranks + 1,
                                 3 * ranks};
  for (const int64_t by : {256, 16, 2}) values.push_back(value / ranks / by * ranks + value % ranks);
  std::erase_if(values, [&](int64_t each) { return each < 2 || each >= value; });
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

bool keeps_pieces(const std::vector<Size>& before, const std::vector<Size>& after) {
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i].even != after[i].even || before[i].filled != after[i].filled) return false;
    for (size_t j = 0; j < i && before[i].ranks > 1; ++j) {
      if (before[j].ranks > 1 && (before[i].value == before[j].value) != (after[i].value == after[j].value))
        return false;
    }
  }
  return true;
}

class ShapeShrinker {
 public:
  ShapeShrinker(FailingClaim failing, Status status) : best_(std::move(failing)), status_(status) {}

  FailingClaim run() {
    // Values that the claim lists pin their shapes, and seldom matter.
    const Claim listed = best_.claim;
    const uint64_t listed_seed = best_.value_seed;
    const auto has_values = [](const auto& input) { return input && input->values; };
    if (std::ranges::any_of(listed.inputs, has_values)) best_.claim = without_values(listed);
    const int64_t before = footprint(listed);
    while (budget_ > 0 && (shrink_one(/*boldly=*/true) || shrink_two() || shrink_one(/*boldly=*/false))) {
    }
    return footprint(best_.claim) < before ? std::move(best_) : FailingClaim{listed, listed_seed};
  }

 private:
  /// `boldly` goes straight to the least sizes, which are the cheapest to try.
  bool shrink_one(bool boldly) {
    const std::vector<Size> sizes = sizes_of(best_.claim);
    for (const Group& group : groups_of(sizes)) {
      int ranks = 1;
      for (const size_t at : group) ranks = std::lcm(ranks, sizes[at].ranks);
      for (const int64_t value : smaller_values(sizes[group[0]].value, ranks)) {
        if (boldly && value > int64_t{3} * std::max(ranks, 2)) break;
        if (offer(sizes, group, sizes[group[0]].value, value)) return true;
      }
    }
    return false;
  }

  /// Divides two sizes alike, for an op that keeps a product or a ratio of them.
  bool shrink_two() {
    const std::vector<Size> sizes = sizes_of(best_.claim);
    const std::vector<Group> groups = groups_of(sizes);
    for (const Group& one : groups) {
      for (Group both : groups) {
        if (sizes[one[0]].value >= sizes[both[0]].value) continue;
        const int64_t common = std::gcd(sizes[one[0]].value, sizes[both[0]].value);
        both.insert(both.end(), one.begin(), one.end());
        for (int64_t left = 1; left < common; left *= 2) {
          if (common % left == 0 && offer(sizes, both, common, left)) return true;
        }
      }
    }
    return false;
  }

  /// Scales a group's sizes by `to` over `from`, and keeps the result if it still fails.
  bool offer(const std::vector<Size>& sizes, const Group& group, int64_t from, int64_t to) {
    Claim claim = best_.claim;
    size_t at = 0;
    edit_sizes(claim, [&](const Size& size) {
      return std::count(group.begin(), group.end(), at++) > 0 ? std::max<int64_t>(size.value / from * to, 2)
                                                              : size.value;
    });
    const auto misfits = [&](const auto& input) {
      return input && layout_problem(input->type.shape, claim.layout(input->placements));
    };
    if (budget_ <= 0 || !keeps_pieces(sizes, sizes_of(claim)) || std::ranges::any_of(claim.inputs, misfits))
      return false;
    const int64_t cost = footprint(claim) + 100 + 16 * int64_t{rank_count(claim.mesh)};
    // An edit to an attribute alone can wait until trying it is cheap.
    if (cost > kCheap && footprint(claim) == footprint(best_.claim)) return false;
    ValueGenerator generator(claim);
    for (int64_t i = 0; i < std::clamp<int64_t>(kCheap / cost, 1, 2 * kEmphasisCycle); ++i) {
      budget_ -= cost;
      const uint64_t seed = i == 0 ? best_.value_seed : seed_at(i, derive_seed(best_.value_seed, i));
      const Status status = run_claim(generator, seed).status;
      if (status == status_) {
        best_ = {std::move(claim), seed};
        return true;
      }
      if (status == Status::wrong_shape) break;  // Other values will not change that.
    }
    return false;
  }

  FailingClaim best_;
  Status status_;
  int64_t budget_ = kBudget;
};

}  // namespace

FailingClaim with_smaller_shapes(FailingClaim failing, Status status) {
  return ShapeShrinker(std::move(failing), status).run();
}

}  // namespace spmdcheck::detail
