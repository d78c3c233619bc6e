#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/gate/gate.h"

namespace spmdcheck::detail {
namespace {

struct Kind {
  int64_t Coverage::* count;
  std::string_view description;
};
constexpr std::array<Kind, 3> kKinds = {{{&Coverage::uneven, "uneven pieces"},
                                         {&Coverage::empty, "an empty piece"},
                                         {&Coverage::colliding, "colliding indices"}}};

constexpr int kStarts = 6;
constexpr int kMostRuns = 48;

/// Whether the shapes leave room for a case of this kind.
bool may_be(const Kind& kind, const Space& space, const CaseStructure& structure) {
  const int ranks = structure.axes[0].ranks;
  for (size_t i = 0; i < structure.sketch.inputs.size(); ++i) {
    const std::optional<TensorType>& input = structure.sketch.inputs[i];
    if (!input) continue;
    const Layout layout{{ranks}, structure.binding.inputs[i], space.split};
    const Shape last = local_shape(input->shape, layout, ranks - 1);
    if (kind.count == &Coverage::uneven ? last != local_shape(input->shape, layout, 0)
        : kind.count == &Coverage::empty
            ? numel(last) == 0
            : may_collide(space.own().op->inputs[i].domain) && numel(input->shape) > 1) {
      return true;
    }
  }
  return false;
}

std::array<int64_t, 6> other_sizes(int64_t size) { return {0, 1, 2, size + 1, size / 2, 2 * size}; }

/// Hands over structures that the generator gives with another number of ranks, one other size, or another
/// value for all the sizes that are equal.
void vary_choices(const Space& space, const CaseStructure& start,
                  const std::function<void(const CaseStructure&)>& take) {
  CaseStructure structure;
  const auto offer = [&](const Tape& tape) {
    replay_structure(space, tape, nullptr, kAnyWay, structure);
    take(structure);
  };
  for (size_t at = 0; at < start.tape.size(); ++at) {
    const Step& step = start.tape[at];
    Tape one = start.tape;
    for (int ranks = 2; step.choice.kind == ChoiceKind::ranks && ranks <= Choices::kUsualRanks; ++ranks) {
      one[at].value = ranks;
      offer(one);
    }
    if (!is_extent(step.choice) && step.choice.kind != ChoiceKind::count) continue;
    for (const int64_t size : other_sizes(step.value)) {
      Tape all = start.tape;
      for (Step& each : all)
        each.value = each.choice.kind == step.choice.kind && each.value == step.value ? size : each.value;
      one[at].value = size;
      offer(one);
      offer(all);
    }
  }
}

/// The same edits, made to the shapes themselves, so that they go where the generator does not.
void vary_shapes(const Space& space, const CaseStructure& start,
                 const std::function<void(const CaseStructure&)>& take) {
  const auto offer = [&](const auto& is_edited, int64_t size) {
    CaseStructure structure = start;
    for (size_t i = 0; i < structure.sketch.inputs.size(); ++i) {
      std::optional<TensorType>& input = structure.sketch.inputs[i];
      for (int d = 0; input && d < input->shape.size(); ++d)
        input->shape[d] = is_edited(i, d, input->shape[d]) ? size : input->shape[d];
      if (input && volume(input->shape) > kLargestFootprint) return;
    }
    bind_rules(structure.axes, structure.sketch, space.split, kAnyWay, structure.binding);
    take(structure);
  };
  for (size_t input = 0; input < start.sketch.inputs.size(); ++input) {
    const Shape shape = start.sketch.inputs[input].value_or(TensorType{}).shape;
    for (int dim = 0; dim < shape.size(); ++dim) {
      for (const int64_t size : other_sizes(shape[dim])) {
        offer([&](size_t i, int d, int64_t) { return i == input && d == dim; }, size);
        offer([&](size_t, int, int64_t old) { return old == shape[dim]; }, size);
      }
    }
  }
}

std::string example_text(const Op& op, const CaseStructure& structure) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (const auto& input = structure.sketch.inputs[i])
      inputs.push_back(op.inputs[i].name + " " + to_string(input->shape));
  }
  return fmt::format("{} on {} ranks", join(inputs), structure.axes[0].ranks);
}

}  // namespace

StageResult reach_kinds(const GuardSampler& sampler, const Coverage& coverage, uint64_t seed) {
  const Space& space = sampler.space();
  StageResult stage;
  for (const Kind& kind : kKinds) {
    Rng rng(seed);
    const auto reached = [&](const StageResult& by) {
      return by.failure || by.tally.coverage.*kind.count > 0;
    };
    std::string example;
    const auto seek = [&](const auto& vary, StageResult& into) {
      for (int start = 0, runs = 0; start < kStarts && !reached(into); ++start) {
        vary(space, sampler.find(rng), [&](const CaseStructure& structure) {
          if (reached(into) || !structure.applies() || !may_be(kind, space, structure) || ++runs > kMostRuns)
            return;
          ValueGenerator generator(to_claim(space, structure));
          generator.fill(rng.next(), runs % 2 == 0 ? Emphasis::units : Emphasis::ordinary);
          into.run(generator, space, structure);
          example = example_text(*space.own().op, structure);
        });
      }
    };
    if (coverage.*kind.count > 0) continue;
    seek(vary_choices, stage);
    if (reached(stage)) continue;
    // Such a call may be one that the op's author has ruled out, so even a failure there refutes nothing.
    StageResult beyond;
    seek(vary_shapes, beyond);
    if (!reached(beyond)) continue;
    stage.notes.push_back(
        fmt::format("no case had {}, though the guard allows it, as with {}; let the generator draw such "
                    "calls, or rule them "
                    "out in the guard",
                    kind.description, example));
  }
  return stage;
}

}  // namespace spmdcheck::detail
