#include "spmdcheck/props/generator.h"

#include "spmdcheck/props/detail/filler.h"
#include "spmdcheck/props/detail/hunter.h"

namespace spmdcheck {

struct CaseGenerator::State {
  State(std::string_view text, int axes, Split split)
      : rule(detail::only_rule(text)), hunter(rule, split, 0), space{{}, split} {
    if (axes < 1 || axes > kMaxAxes) throw InputError("a mesh has 1 to 4 axes");
    while (space.rules.size() < axes) space.rules.push_back(&rule);
  }

  detail::Rule rule;
  detail::Hunter hunter;
  detail::Space space;
};

struct CaseGenerator::Sample::Data {
  std::shared_ptr<const State> state;
  detail::Draft draft;
  uint64_t value_seed;
};

Case CaseGenerator::Sample::get() const {
  return detail::Filler(detail::to_claim(data_->state->space, data_->draft)).fill(data_->value_seed);
}

std::vector<CaseGenerator::Sample> CaseGenerator::Sample::simpler() const {
  // Whether a smaller case fails depends on its values too, so each comes with several.
  constexpr int kValueDraws = 6;
  const auto size = [](const detail::Draft& draft) {
    return std::pair(draft.footprint, detail::complexity(draft.tape));
  };
  std::vector<Sample> samples;
  detail::Draft draft;
  for (const detail::Tape& tape : detail::simpler_tapes(data_->draft.tape)) {
    detail::replay_draft(data_->state->space, tape, nullptr, detail::kAnyWay, draft);
    if (!draft.applies() || size(draft) >= size(data_->draft)) continue;
    for (int i = 0; i < kValueDraws; ++i) {
      samples.push_back(Sample(std::make_shared<Data>(Data{data_->state, draft, data_->value_seed + i})));
    }
  }
  return samples;
}

CaseGenerator::CaseGenerator(std::string_view rule, int axes, Split split)
    : state_(std::make_shared<State>(rule, axes, split)) {}

std::optional<Case> CaseGenerator::draw(Choices& choices, uint64_t value_seed) const {
  detail::Draft draft;
  detail::draw_draft(state_->space, choices, detail::kAnyWay, draft);
  if (!draft.applies()) return std::nullopt;
  return detail::Filler(detail::to_claim(state_->space, draft)).fill(value_seed);
}

std::optional<CaseGenerator::Sample> CaseGenerator::search(uint64_t seed) const {
  constexpr int kTries = 200;
  Rng rng(seed);
  for (int i = 0; i < kTries && state_->hunter.has_leads(); ++i) {
    if (auto draft = state_->hunter.find_in(state_->space, rng)) {
      return Sample(std::make_shared<Sample::Data>(Sample::Data{state_, std::move(*draft), rng.next()}));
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

}  // namespace spmdcheck
