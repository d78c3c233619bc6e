#include <cmath>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/infer/evidence.h"

namespace spmdcheck::detail {
namespace {

constexpr std::array kEmphases = {Emphasis::ordinary, Emphasis::ordinary, Emphasis::some_special,
                                  Emphasis::attributes, Emphasis::ordinary};
constexpr size_t kDraws = kEmphases.size();

bool has(const std::vector<Placement>& placements, Placement placement) {
  return std::ranges::count(placements, placement) > 0;
}

bool is_near(const Tensor& a, const Tensor& b, double slack) {
  for (int64_t i = 0; i < a.numel(); ++i) {
    if (!(std::abs(a.get(i) - b.get(i)) <= slack)) return false;
  }
  return true;
}

bool is_shaped_as(const std::vector<Tensor>& pieces, const Tensor& dense, const Layout& layout) {
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    if (pieces[rank].dtype() != dense.dtype() ||
        pieces[rank].shape() != local_shape(dense.shape(), layout, rank))
      return false;
  }
  return true;
}

/// Keeps the placements with which the pieces make up the dense result.
void keep_right(std::vector<Placement>& placements, const std::vector<Tensor>& pieces, const Tensor& dense,
                Split split) {
  // Wide, since rounding that is taken for a fault would bend a guard, while a fault that is missed here is
  // caught later.
  const double slack = 1e-5 * (1 + largest_finite(dense)) + 1e-12 * largest_finite(pieces[0]);
  const auto is_dense = [&](const Tensor& tensor) { return is_near(tensor, dense, slack); };
  std::erase_if(placements, [&](Placement placement) {
    return placement.is_replicate() ? !std::ranges::all_of(pieces, is_dense)
                                    : !is_dense(join_pieces(pieces, placement, split));
  });
}

}  // namespace

SampleCall::SampleCall(const Op& op, Sketch call, int ranks, Split split, uint64_t seed)
    : op_(&op),
      call_(std::move(call)),
      ranks_(ranks),
      seed_(seed),
      states_shape_(std::ranges::any_of(
          op.attrs, [](const AttrSpec& attr) { return attr.kind == AttrKind::output_shape; })) {
  const Placements whole = {Placement::replicate()};
  Claim claim{&op, call_.attrs, {ranks}, split, {}, std::vector(op.outputs.size(), whole), ""};
  for (const auto& input : call_.inputs) {
    claim.inputs.emplace_back();
    if (input) claim.inputs.back() = Operand{*input, whole};
  }
  ValueGenerator generator(std::move(claim));
  for (size_t i = 0; i < 2 * kDraws && draws_.size() < kDraws; ++i) {
    try {
      const Emphasis emphasis = i >= kDraws ? Emphasis::units : kEmphases[i];
      Outputs dense = dense_outputs(generator.fill(derive_seed(seed, i), emphasis));
      if (std::ranges::all_of(dense, in_range))
        draws_.push_back({generator.current(), std::move(dense), 64 * draws_.size()});
    } catch (const OpError&) {
      continue;  // An op may reject some values and not others.
    }
  }
}

const Shape* SampleCall::shape_of(size_t slot) const {
  if (slot >= call_.inputs.size()) return &draws_[0].dense[slot - call_.inputs.size()].shape();
  const std::optional<TensorType>& input = call_.inputs[slot];
  return input ? &input->shape : nullptr;
}

std::optional<Use> SampleCall::use_of(const std::vector<Placements>& inputs,
                                      const std::vector<Placements>& outputs) const {
  Use use;
  for (const auto* list : {&inputs, &outputs}) {
    for (const Placements& placements : *list) {
      const Shape* shape = shape_of(use.size());
      if (shape != nullptr && !placements[0].fits(shape->size())) return std::nullopt;
      use.push_back(shape != nullptr ? placements[0].wrapped(shape->size()) : Placement::replicate());
    }
  }
  return use;
}

std::vector<Placement> SampleCall::options_for(size_t slot) const {
  const Tensor& output = draws_[0].dense[slot - call_.inputs.size()];
  std::vector<Placement> options = placements_of(output.ndim());
  std::erase_if(options, [&](Placement each) { return each.is_norm() && !each.fits(output.dtype()); });
  // A dim that is flattened into the one before it leaves that one strided.
  const Shape& input = *shape_of(0);
  for (int dim = 0; states_shape_ && dim < std::min(output.ndim(), input.size() - 1); ++dim) {
    if (input[dim] > 1) options.push_back(Placement::strided(dim, static_cast<int>(input[dim])));
  }
  return options;
}

SampleCall::Answer SampleCall::run_on_magnitudes(const Use& use, const Draw& draw) const {
  Draw other{draw.instance, {}};
  for (size_t i = 0; i < other.instance.inputs.size(); ++i) {
    std::optional<Operand>& input = other.instance.inputs[i];
    if (!input || !input->values || !use[i].is_norm()) continue;
    for (double& value : input->values->values<double>()) value = std::abs(value);
  }
  try {
    other.dense = dense_outputs(other.instance);
  } catch (const OpError&) {
    return {};
  }
  other.seed = draw.seed;
  return run(use, other);
}

SampleCall::Answer SampleCall::run(const Use& use, Draw& draw) const {
  Case& c = draw.instance;
  Pieces inputs(c.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    if (!input || !input->values) continue;
    const Layout layout = c.layout({use[i]});
    if (split_problem(input->type.shape, layout)) return {};
    if (use[i].is_norm() && first_negative(*input->values) >= 0) return run_on_magnitudes(use, draw);
    inputs[i] = split(*input->values, layout, derive_seed(seed_, draw.seed + i));
  }
  if (states_shape_) c.outputs[0] = {use[inputs.size()]};
  Pieces outputs;
  if (split_problem(draw.dense[0].shape(), c.layout(c.outputs[0])) ||
      run_ranks(c, inputs, draw.dense, outputs))
    return {};
  Answer answer{true, {}};
  for (size_t o = 0; o < outputs.size(); ++o) {
    std::vector<Placement>& fits = answer.fits.emplace_back(options_for(inputs.size() + o));
    if (!has(fits, use[inputs.size() + o])) fits.push_back(use[inputs.size() + o]);
    std::erase_if(fits,
                  [&](Placement each) { return !is_shaped_as(outputs[o], draw.dense[o], c.layout({each})); });
    answer.fits_shapes &= !fits.empty();
    if (states_shape_ && o == 0)
      std::erase_if(fits, [&](Placement each) { return each != c.outputs[0][0] && each != Placement(); });
    keep_right(fits, outputs[o], draw.dense[o], c.split);
  }
  if (std::ranges::any_of(answer.fits, std::ranges::empty)) answer.fits.clear();
  return answer;
}

const SampleCall::Answer& SampleCall::answer(const Use& use) {
  Use key = use;
  for (size_t slot = call_.inputs.size() + (states_shape_ ? 1 : 0); slot < key.size(); ++slot) {
    const bool is_always_tried = key[slot].is_plain() && !key[slot].is_norm();
    if (is_always_tried || (key[slot] == Placement::norm(2) && has(options_for(slot), key[slot])))
      key[slot] = {};
  }
  const auto [entry, is_new] = answers_.try_emplace(std::move(key));
  Answer& known = entry->second;
  if (!is_new) return known;
  known = run(use, draws_[0]);
  for (size_t i = 1; i < draws_.size() && !known.fits.empty(); ++i) {
    Fits fits = run(use, draws_[i]).fits;
    for (size_t o = 0; o < fits.size(); ++o)
      std::erase_if(fits[o], [&](Placement each) { return !has(known.fits[o], each); });
    known.fits = std::ranges::any_of(fits, std::ranges::empty) ? Fits{} : std::move(fits);
  }
  return known;
}

bool SampleCall::holds(const Use& use) {
  const Fits& fits = answer(use).fits;
  for (size_t o = 0; o < fits.size(); ++o) {
    if (!has(fits[o], use[call_.inputs.size() + o])) return false;
  }
  return !fits.empty() && use != refuted_;
}

bool SampleCall::is_telling(const Use& use) {
  const size_t inputs = call_.inputs.size();
  for (size_t slot = 0; slot < use.size(); ++slot) {
    const Shape* shape = shape_of(slot);
    if (shape == nullptr) continue;
    if (numel(*shape) == 0) return false;
    if (slot < inputs && use[slot].is_shard() && (*shape)[use[slot].dim()] == 1) return false;
    if (slot < inputs && use[slot].is_partial() && numel(*shape) == 1) return false;
    if (slot < inputs || !use[slot].is_partial()) continue;
    // Of bool terms, the sum is the max and the product is the min.
    const bool has_twin = draws_[0].dense[slot - inputs].dtype() == DType::boolean && use[slot].rounds();
    // Terms that are not negative may only happen to be so, and then some other way to combine them fits too.
    const bool is_chance = use[slot].is_norm() && answer(use).fits[slot - inputs].size() > 1;
    if (has_twin || is_chance || has(answer(use).fits[slot - inputs], Placement::replicate())) return false;
  }
  return true;
}

/// Tries every placement that fits each output from `slot` on.
void SampleCall::collect(Use& use, size_t slot, std::vector<Use>& uses) {
  if (slot == use.size()) {
    if (is_telling(use)) uses.push_back(use);
    return;
  }
  const size_t output = slot - call_.inputs.size();
  for (const Placement placement : options_for(slot)) {
    use[slot] = placement;
    const Fits& fits = answer(use).fits;
    if (fits.empty() || !has(fits[output], placement)) continue;
    collect(use, slot + 1, uses);
    if (placement.is_replicate()) break;
  }
}

/// Makes Partials, all of one kind, of each set of the replicated inputs.
void SampleCall::explore_partials(const Use& shards, int64_t& runs, std::vector<Use>& uses) {
  constexpr size_t kMostPartials = 6;
  for (const Placement partial : placements_of(0)) {
    if (!partial.is_partial()) continue;
    std::vector<size_t> open;
    for (size_t i = 0; i < call_.inputs.size() && open.size() < kMostPartials; ++i) {
      const std::optional<TensorType>& input = call_.inputs[i];
      if (input && shards[i].is_replicate() && !is_index(op_->inputs[i].domain) &&
          partial.fits(input->dtype) && numel(input->shape) > 1) {
        Use alone(shards.size());
        alone[i] = partial;
        // An input whose values are not read can be any Partial in any rule. It is enough to say so once.
        if (!holds(alone)) {
          open.push_back(i);
        } else if (shards == Use(shards.size())) {
          collect(alone, call_.inputs.size(), uses);
        }
      }
    }
    for (unsigned set = 1; set < 1U << open.size(); ++set, --runs) {
      Use use = shards;
      for (size_t i = 0; i < open.size(); ++i)
        use[open[i]] = (set >> i & 1) != 0 ? partial : Placement::replicate();
      collect(use, call_.inputs.size(), uses);
    }
  }
}

/// Places every input alike.
std::vector<Use> SampleCall::explore_alike(int64_t& runs) {
  std::vector<Use> uses;
  for (const Placement placement : placements_of(shape_of(0)->size())) {
    const auto fits = [&](const std::optional<TensorType>& input) {
      return input && placement.fits(input->ndim()) && placement.fits(input->dtype);
    };
    if (!std::ranges::all_of(call_.inputs, fits) || runs-- <= 0) continue;
    Use use(call_.inputs.size(), placement);
    use.resize(use.size() + op_->outputs.size());
    collect(use, call_.inputs.size(), uses);
  }
  return uses;
}

std::vector<Use> SampleCall::explore(int64_t& runs) {
  std::vector<Use> uses;
  const size_t inputs = call_.inputs.size();
  // A long list has too many combinations to count through.
  if (op_->with_inputs && inputs > 3) return explore_alike(runs);
  Use use(inputs + op_->outputs.size());
  // Counts through R and every S for each input.
  for (size_t carried = 0; carried < inputs && runs-- > 0;) {
    Use copy = use;
    collect(copy, inputs, uses);
    if (answer(use).fits_shapes) explore_partials(use, runs, uses);
    for (carried = 0; carried < inputs; ++carried) {
      const Shape* shape = shape_of(carried);
      int dim = use[carried].is_shard() ? use[carried].dim() + 1 : 0;
      while (shape != nullptr && dim < shape->size() && (*shape)[dim] == 1) ++dim;
      const bool has_next = shape != nullptr && dim < shape->size();
      use[carried] = has_next ? Placement::shard(dim) : Placement::replicate();
      if (has_next) break;
    }
  }
  return uses;
}

}  // namespace spmdcheck::detail
