#include <fmt/core.h>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/gate/gate.h"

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
bool may_be(const Kind& kind, const Space& space, const Draft& draft) {
  const int ranks = draft.axes[0].ranks;
  for (size_t i = 0; i < draft.sketch.inputs.size(); ++i) {
    const std::optional<TensorType>& input = draft.sketch.inputs[i];
    if (!input) continue;
    const Layout layout{{ranks}, draft.binding.inputs[i], space.split};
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

/// Hands over drafts that the generator gives with another number of ranks, one other size, or another
/// value for all the sizes that are equal.
void vary_choices(const Space& space, const Draft& start, const std::function<void(const Draft&)>& take) {
  Draft draft;
  const auto offer = [&](const Tape& tape) {
    replay_draft(space, tape, nullptr, kAnyWay, draft);
    take(draft);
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
void vary_shapes(const Space& space, const Draft& start, const std::function<void(const Draft&)>& take) {
  const auto offer = [&](const auto& is_edited, int64_t size) {
    Draft draft = start;
    for (size_t i = 0; i < draft.sketch.inputs.size(); ++i) {
      std::optional<TensorType>& input = draft.sketch.inputs[i];
      for (int d = 0; input && d < input->shape.size(); ++d)
        input->shape[d] = is_edited(i, d, input->shape[d]) ? size : input->shape[d];
      if (input && volume(input->shape) > kLargestFootprint) return;
    }
    bind_rules(draft.axes, draft.sketch, space.split, kAnyWay, draft.binding);
    take(draft);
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

std::string example_text(const Op& op, const Draft& draft) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (const auto& input = draft.sketch.inputs[i])
      inputs.push_back(op.inputs[i].name + " " + to_string(input->shape));
  }
  return fmt::format("{} on {} ranks", join(inputs), draft.axes[0].ranks);
}

}  // namespace

Finding reach_kinds(const Hunter& hunter, const Coverage& coverage, uint64_t seed) {
  const Space& space = hunter.space();
  Finding finding;
  for (const Kind& kind : kKinds) {
    Rng rng(seed);
    const auto reached = [&](const Finding& by) { return by.failure || by.tally.coverage.*kind.count > 0; };
    std::string example;
    const auto seek = [&](const auto& vary, Finding& into) {
      for (int start = 0, runs = 0; start < kStarts && !reached(into); ++start) {
        vary(space, hunter.find(rng), [&](const Draft& draft) {
          if (reached(into) || !draft.applies() || !may_be(kind, space, draft) || ++runs > kMostRuns) return;
          Filler filler(to_claim(space, draft));
          filler.fill(rng.next(), runs % 2 == 0 ? Emphasis::units : Emphasis::ordinary);
          into.run(filler, space, draft);
          example = example_text(*space.own().op, draft);
        });
      }
    };
    if (coverage.*kind.count > 0) continue;
    seek(vary_choices, finding);
    if (reached(finding)) continue;
    // Such a call may be one that the op's author has ruled out, so even a failure there refutes nothing.
    Finding beyond;
    seek(vary_shapes, beyond);
    if (!reached(beyond)) continue;
    finding.notes.push_back(
        fmt::format("no case had {}, though the guard allows it, as with {}; let the generator draw such "
                    "calls, or rule them "
                    "out in the guard",
                    kind.description, example));
  }
  return finding;
}

}  // namespace spmdcheck::detail
