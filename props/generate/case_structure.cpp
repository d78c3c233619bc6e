#include <cmath>

#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

/// In a mesh whose axes are all of the usual sizes.
constexpr int kMostUsualRanks = 64;
/// What it costs to run the op on one more rank, in elements.
constexpr int64_t kRankCost = 16;

// A tape ends with the ranks, d, e and any f of each axis, from the last axis to the first.
// So a case of one axis is also the start of a case of several.
int steps_for(const AxisRule& axis) { return axis.rule->uses_f ? 4 : 3; }

/// Any shape with so many dims.
Shape with_dims(int ndim) {
  Shape shape;
  while (shape.size() < ndim) shape.push_back(1);
  return shape;
}

Mesh mesh_of(const CaseStructure& structure) {
  Mesh mesh;
  for (const AxisRule& axis : structure.axes) mesh.push_back(axis.ranks);
  return mesh;
}

void limit(Binding& binding, int64_t amount, int64_t most) {
  if (amount <= most) return;
  binding.applies = false;
  binding.distance += 1 + std::log2(static_cast<double>(amount) / static_cast<double>(most));
}

}  // namespace

void draw_structure(const Space& space, Choices& choices, Aim aim, CaseStructure& structure) {
  structure.sketch = draw_sketch(*space.own().op, choices);
  if (space.adapt != nullptr) space.adapt(*space.own().op, structure.sketch);
  const int ndim = widest_ndim(structure.sketch);
  structure.axes = {};
  for (const Rule* rule : space.rules) structure.axes.push_back({rule});
  for (int i = structure.axes.size() - 1, room = space.most_ranks; i >= 0; --i) {
    AxisRule& axis = structure.axes[i];
    axis.ranks = choices.ranks(2, space.widest_axis);
    if (room > 0) {
      // Two ranks are kept for each axis still to come.
      axis.ranks = std::clamp(room >> i, 1, axis.ranks);
      room /= axis.ranks;
    }
    axis.d = choices.dim_of(with_dims(axis.rule->uses_d ? ndim : 0));
    axis.e = choices.dim_of(
        with_dims(axis.rule->uses_e ? widest_stated_ndim(*axis.rule->op, structure.sketch) : 0));
    if (axis.rule->uses_f) axis.f = choices.size(2);
  }
  bind_rules(structure.axes, structure.sketch, space.split, aim, structure.binding);
  if (ndim == 0 && std::ranges::any_of(space.rules, [](const Rule* r) { return r->uses_d || r->uses_e; })) {
    structure.binding.applies = false;  // There is no dim for them to stand for.
    structure.binding.distance += 1;
  }

  const Mesh mesh = mesh_of(structure);
  const bool is_wide = *std::max_element(mesh.begin(), mesh.end()) > Choices::kUsualRanks;
  int64_t ranks = 1;
  for (const int size : mesh) ranks *= size;
  limit(structure.binding, ranks, is_wide ? kMaxRanks : kMostUsualRanks);
  structure.footprint = is_wide ? kRankCost * ranks : 0;
  for (size_t i = 0; i < structure.sketch.inputs.size(); ++i) {
    if (const auto& input = structure.sketch.inputs[i])
      structure.footprint += footprint(input->shape, mesh, structure.binding.inputs[i]);
  }
  limit(structure.binding, structure.footprint, space.most_footprint);
}

void replay_structure(const Space& space, const Tape& tape, RandomChoices* fresh, Aim aim,
                      CaseStructure& structure) {
  Replay choices(tape, structure.tape, space.own().numbers, fresh);
  draw_structure(space, choices, aim, structure);
}

Tape tape_without_last_axis(const CaseStructure& structure) {
  Tape tape = structure.tape;
  auto first = tape.end();
  for (const AxisRule& axis : structure.axes) first -= steps_for(axis);
  const int steps = steps_for(structure.axes.back());
  for (auto step = tape.erase(first, first + steps); step != tape.end(); ++step) step->choice.step -= steps;
  return tape;
}

Claim to_claim(const Space& space, const CaseStructure& structure) {
  Claim claim{space.own().op,
              structure.sketch.attrs,
              mesh_of(structure),
              space.split,
              {},
              structure.binding.outputs,
              ""};
  claim.inputs.resize(structure.sketch.inputs.size());
  for (size_t i = 0; i < claim.inputs.size(); ++i) {
    if (const auto& input = structure.sketch.inputs[i])
      claim.inputs[i] = Operand{
          .type = *input, .placements = structure.binding.inputs[i], .finite = structure.binding.finite[i]};
  }
  return claim;
}

}  // namespace spmdcheck::detail
