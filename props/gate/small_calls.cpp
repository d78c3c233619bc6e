#include <fmt/core.h>

#include <unordered_set>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/gate/gate.h"
#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

constexpr int kUsualDims = 4;
constexpr int64_t kLargestUsualSize = 9;
constexpr ShapeBound kFloor = {2, 3};

/// A generator may draw a call in several ways, and draw calls past the bound.
struct Effort {
  int64_t calls;
  int64_t draws;
};
constexpr Effort kFloorEffort = {50'000, 1'000'000};
constexpr Effort kFixedEffort = {2'000'000, 40'000'000};

struct Level {
  std::vector<std::vector<int32_t>> scripts;
  int64_t draws = 0;
};

bool is_within(const Sketch& call, ShapeBound bound) {
  for (const auto& input : call.inputs) {
    if (input && std::ranges::any_of(input->shape, [&](int64_t n) { return n > bound.size; })) return false;
  }
  return widest_ndim(call) == bound.ndim;
}

uint64_t hash_of(const Sketch& call) {
  uint64_t hash = 0;
  for (const auto& input : call.inputs) {
    hash = derive_seed(hash, input ? input->shape.size() : -1);
    for (const int64_t size : input.value_or(TensorType{}).shape) hash = derive_seed(hash, size);
  }
  for (const auto& [name, value] : call.attrs) hash = derive_seed(hash, fingerprint(to_string(value)));
  return hash;
}

/// The calls whose widest input has just `bound.ndim` dims; nothing if that takes too much.
std::optional<Level> enumerate(const Op& op, ShapeBound bound, Effort most) {
  const Bounds bounds{bound.ndim, bound.size};
  Level level;
  std::unordered_set<uint64_t> seen;
  for (std::vector<Odometer::Wheel> wheels; ++level.draws <= most.draws && std::ssize(seen) <= most.calls;) {
    Odometer choices(bounds, wheels, /*incidentals=*/false);
    const Sketch call = draw_sketch(op, choices);
    if (is_within(call, bound) && seen.insert(hash_of(call)).second) {
      std::vector<int32_t>& script = level.scripts.emplace_back();
      for (const Odometer::Wheel& wheel : wheels) script.push_back(static_cast<int32_t>(wheel.value));
    }
    if (!choices.turn()) return level;
  }
  return std::nullopt;
}

/// Raises `bound.size`, to at most what it is, for as long as the calls are few enough.
Level climb(const Op& op, ShapeBound& bound, const Reach& reach) {
  const int64_t largest = std::exchange(bound.size, 0);
  Level best;
  for (int64_t size = 2, earlier_draws = 0; size <= largest; ++size) {
    const bool is_floor = reach.floor && bound.ndim <= kFloor.ndim && size <= kFloor.size;
    const Effort most = is_floor ? kFloorEffort : Effort{reach.calls, 24 * reach.calls};
    // At the rate that they grow, the next would be given up.
    if (earlier_draws > 0 && best.draws * best.draws / earlier_draws > 2 * most.draws) break;
    if (std::ssize(best.scripts) > most.calls) break;
    std::optional<Level> level = enumerate(op, {bound.ndim, size}, most);
    if (!level) break;
    earlier_draws = std::exchange(best, std::move(*level)).draws;
    bound.size = size;
  }
  return best;
}

Level fixed_level(const Op& op, ShapeBound bound) {
  if (std::optional<Level> level = enumerate(op, bound, kFixedEffort)) return std::move(*level);
  throw InputError(
      fmt::format("--bound: {} has too many calls with sizes up to {} in {}: the limit is {}, from {} "
                  "draws of its generator",
                  op.name, bound.size, counted(bound.ndim, "dim"), kFixedEffort.calls, kFixedEffort.draws));
}

}  // namespace

SmallCalls small_calls(const Op& op, const Reach& reach) {
  SmallCalls calls;
  ShapeBound bound = {0, reach.fixed ? reach.fixed->size : kLargestUsualSize};
  const int most_dims = reach.fixed ? reach.fixed->ndim : kUsualDims;
  // An op that takes more dims than that is enumerated in the fewest that it takes.
  for (; bound.ndim <= most_dims || (calls.scripts.empty() && bound.ndim <= kMaxDims); ++bound.ndim) {
    ShapeBound reached = bound;
    Level level = reach.fixed ? fixed_level(op, bound) : climb(op, reached, reach);
    if (reached.size == 0) break;
    if (level.scripts.empty()) continue;
    // A tensor with no dims has no size to bound, so it does not hold back the others.
    if (bound.ndim > 0) bound.size = reached.size;
    while (!calls.bounds.empty() &&
           (calls.bounds.back().size == reached.size || calls.bounds.back().ndim == 0))
      calls.bounds.pop_back();
    calls.bounds.push_back(reached);
    std::move(level.scripts.begin(), level.scripts.end(), std::back_inserter(calls.scripts));
  }
  return calls;
}

}  // namespace spmdcheck::detail
