#include "spmdcheck/props/detail/filler.h"

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/props/detail/harsh_values.h"

namespace spmdcheck::detail {
namespace {

/// The op's `dim` in a tensor of this shape. One that is out of range is the oracle's to reject.
int dim_in(const Attrs& attrs, const Shape& shape) {
  const auto* dim = std::get_if<int64_t>(attrs.find("dim"));
  return dim == nullptr || *dim < -shape.size() || *dim >= shape.size() ? 0 : wrap_dim(*dim, shape.size());
}

/// Where each piece along `dim` starts, and then the size. A dim that is not sharded is cut as if it were.
std::vector<int64_t> cuts(const Claim& claim, const Operand& operand, int dim) {
  const Shape& shape = operand.type.shape;
  const int64_t size = size_along(shape, dim);
  const Layout layout = claim.layout(operand.placements);
  const bool sharded = local_extent(shape, layout, 0, dim).size < size;
  const int ranks = sharded ? rank_count(claim.mesh) : claim.mesh[0];
  std::vector<int64_t> starts = {size};
  for (int rank = 0; rank < ranks; ++rank) {
    starts.push_back(
        (sharded ? local_extent(shape, layout, rank, dim) : extent_of(size, ranks, rank, Split::chunk))
            .offset);
  }
  std::sort(starts.begin(), starts.end());
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  return starts;
}

}  // namespace

Filler::Filler(Claim claim)
    : case_(std::move(claim)), plans_(case_.inputs.size()), may_skip_(!is_fixed(case_)) {
  for (size_t i = 0; i < plans_.size(); ++i) {
    std::optional<Operand>& input = case_.inputs[i];
    if (!input) continue;
    plans_[i].draws_values = !input->values;
    plans_[i].draws_terms = has_partial(input->placements) && input->pieces.empty();
    may_skip_ &= !input->values || in_range(*input->values);
    if (!input->values) input->values.emplace(input->type.shape, input->type.dtype);
    plan_lanes(i, *input);
    note_pieces(*input);
  }
}

void Filler::plan_lanes(size_t input, const Operand& operand) {
  const InputSpec& spec = case_.op->inputs[input];
  IndexPlan& plan = plans_[input].index;
  plan.lane_dim = dim_in(case_.attrs, operand.type.shape);
  if (!is_index(spec.domain) || !plans_[input].draws_values) return;
  const std::optional<Operand>& target = case_.inputs[input_position(*case_.op, spec.into)];
  if (!target) return;
  const Shape& shape = target->type.shape;
  const int dim = spec.domain == Domain::class_index && shape.size() > 1 ? 1 : dim_in(case_.attrs, shape);
  const std::vector<int64_t> starts = cuts(case_, *target, dim);
  plan.slots = starts.back();
  for (size_t i = 0; i + 1 < starts.size(); ++i)
    plan.edges.insert(plan.edges.end(), {starts[i], starts[i + 1] - 1});
  plan.parts = cuts(case_, operand, plan.lane_dim);
}

void Filler::note_pieces(const Operand& operand) {
  const Layout layout = case_.layout(operand.placements);
  const Shape first = local_shape(operand.type.shape, layout, 0);
  for (int rank = 0; rank < rank_count(case_.mesh) && !(uneven_ && empty_); ++rank) {
    const Shape shape = local_shape(operand.type.shape, layout, rank);
    uneven_ |= shape != first;
    empty_ |= numel(shape) == 0;
  }
}

const Case& Filler::fill(uint64_t seed, bool tame) {
  Rng rng(seed);
  for (size_t i = 0; i < plans_.size(); ++i) {
    std::optional<Operand>& input = case_.inputs[i];
    if (!input || !input->values) continue;
    const Domain domain = case_.op->inputs[i].domain;
    if (plans_[i].draws_values && is_index(domain)) {
      pattern_ = domain == Domain::distinct_index ? IndexPattern::distinct : rng.one_of(kIndexPatterns);
      draw_indices(*input->values, plans_[i].index, *pattern_, rng);
    } else if (plans_[i].draws_values) {
      draw_values(*input->values, domain, tame, rng);
    }
    if (plans_[i].draws_terms)
      input->pieces = split(*input->values, case_.layout(input->placements), rng.next());
  }
  return case_;
}

const Case& Filler::fill_harshly(uint64_t seed) {
  fill(seed);
  // Terms are made from small values, so that they combine exactly.
  if (has_partial_input(case_)) return case_;
  Rng rng(derive_seed(seed, 1));
  if (rng.percent(25)) return case_;
  const Harshness harshness{.extremes = case_.op->copies && !has_partial_output(case_),
                            .specials = rng.percent(45)};
  for (size_t i = 0; i < plans_.size(); ++i) {
    std::optional<Operand>& input = case_.inputs[i];
    const Domain domain = case_.op->inputs[i].domain;
    // Its own stream, so that its style outlasts a change to the size of another input.
    Rng own(rng.next());
    if (input && input->values && draws(i) && !is_index(domain))
      harshen(*input->values, domain, lane_dim(i), harshness, own);
  }
  return case_;
}

void Filler::count(Coverage& coverage) const {
  bool colliding = false;
  bool tied = false;
  for (size_t i = 0; i < plans_.size(); ++i) {
    const std::optional<Operand>& input = case_.inputs[i];
    const Domain domain = case_.op->inputs[i].domain;
    if (!input || !input->values || (!may_collide(domain) && domain != Domain::keys)) continue;
    (may_collide(domain) ? colliding : tied) |= repeats_in_a_lane(*input->values, lane_dim(i));
  }
  coverage.uneven += uneven_ ? 1 : 0;
  coverage.empty += empty_ ? 1 : 0;
  coverage.colliding += colliding ? 1 : 0;
  coverage.tied += tied ? 1 : 0;
  ++coverage.meshes[case_.mesh];
  if (pattern_) ++coverage.patterns[static_cast<size_t>(*pattern_)];
}

}  // namespace spmdcheck::detail
