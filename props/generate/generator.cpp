#include "spmdcheck/props/generator.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck {

struct CaseGenerator::State {
  State(std::string_view text, int axes, Split split)
      : rule(detail::only_rule(text)), sampler(rule, split, 0), space{{}, split} {
    if (axes < 1 || axes > kMaxAxes) throw InputError("a mesh has 1 to 4 axes");
    while (space.rules.size() < axes) space.rules.push_back(&rule);
  }

  detail::Rule rule;
  detail::GuardSampler sampler;
  detail::Space space;
};

struct CaseGenerator::Sample::Data {
  std::shared_ptr<const State> state;
  detail::CaseStructure structure;
  uint64_t value_seed;
};

Case CaseGenerator::Sample::get() const {
  return detail::ValueGenerator(detail::to_claim(data_->state->space, data_->structure))
      .fill(data_->value_seed);
}

std::vector<CaseGenerator::Sample> CaseGenerator::Sample::simpler() const {
  // Whether a smaller case fails depends on its values too, so each comes with several.
  constexpr int kValueDraws = 6;
  const auto size = [](const detail::CaseStructure& structure) {
    return std::pair(structure.footprint, detail::complexity(structure.tape));
  };
  std::vector<Sample> samples;
  detail::CaseStructure structure;
  for (const detail::Tape& tape : detail::simpler_tapes(data_->structure.tape)) {
    detail::replay_structure(data_->state->space, tape, nullptr, detail::kAnyWay, structure);
    if (!structure.applies() || size(structure) >= size(data_->structure)) continue;
    for (int i = 0; i < kValueDraws; ++i) {
      samples.push_back(Sample(std::make_shared<Data>(Data{data_->state, structure, data_->value_seed + i})));
    }
  }
  return samples;
}

CaseGenerator::CaseGenerator(std::string_view rule, int axes, Split split)
    : state_(std::make_shared<State>(rule, axes, split)) {}

std::optional<Case> CaseGenerator::draw(Choices& choices, uint64_t value_seed) const {
  detail::CaseStructure structure;
  detail::draw_structure(state_->space, choices, detail::kAnyWay, structure);
  if (!structure.applies()) return std::nullopt;
  return detail::ValueGenerator(detail::to_claim(state_->space, structure)).fill(value_seed);
}

std::optional<CaseGenerator::Sample> CaseGenerator::search(uint64_t seed) const {
  constexpr int kTries = 200;
  Rng rng(seed);
  for (int i = 0; i < kTries && state_->sampler.has_leads(); ++i) {
    if (auto structure = state_->sampler.find_in(state_->space, rng)) {
      return Sample(std::make_shared<Sample::Data>(Sample::Data{state_, std::move(*structure), rng.next()}));
    }
  }
  return std::nullopt;
}

Tensor random_tensor(const TensorType& type, uint64_t seed) {
  Tensor tensor(type.shape, type.dtype);
  Rng rng(seed);
  detail::draw_values(tensor, Domain::any, rng);
  return tensor;
}

Mesh draw_mesh(Choices& choices, int max_axes) {
  constexpr int kMostRanks = 64;
  Mesh mesh;
  for (int64_t axes = 1 + choices.option(max_axes); axes > 0; --axes) {
    const int ranks = choices.ranks();
    mesh.push_back(std::min(ranks, kMostRanks / rank_count(mesh)));
  }
  return mesh;
}

Placements draw_placements(Choices& choices, const TensorType& type, const Mesh& mesh) {
  std::vector<Placement> allowed = {Placement::replicate()};
  for (int dim = 0; dim < type.shape.size(); ++dim)
    allowed.insert(allowed.end(), {Placement::shard(dim), Placement::shard(dim - type.shape.size())});
  for (Reduction reduction : kReductions) {
    if (can_be_partial(type.dtype, reduction)) allowed.push_back(Placement::partial(reduction));
  }
  Placements placements;
  while (placements.size() < mesh.size()) placements.push_back(allowed[choices.option(std::ssize(allowed))]);
  return placements;
}

Placements detail::draw_any_placements(Choices& choices, const TensorType& type, const Mesh& mesh) {
  Placements placements = draw_placements(choices, type, mesh);
  for (Placement& placement : placements) {
    const int64_t kind = choices.option(8);
    const int amount = static_cast<int>(choices.integer(0, 3));
    if (placement.is_shard() && kind >= 6) placement = Placement::strided(placement.dim(), 2 + amount);
    if (placement.is_shard() && kind % 2 == 1) placement = placement.with_turn(amount);
    if (placement.is_partial() && kind >= 6 && is_floating(type.dtype))
      placement = Placement::norm(1 + amount);
  }
  return placements;
}

}  // namespace spmdcheck
