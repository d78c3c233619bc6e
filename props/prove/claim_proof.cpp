// The proof of a claim: axis by axis, on each of the pieces that the axes before it leave.
#include <fmt/core.h>

#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/oracles/scalar/scalar.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/prove/obligations.h"
#include "spmdcheck/props/prove/prove.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kStepsOfClaim = 2'500'000;

class ClaimProver {
 public:
  explicit ClaimProver(const Claim& claim) : claim_(claim), tensors_(placed_shapes(claim)) {
    context_.allow(kStepsOfClaim);
  }

  ProofAttempt run() {
    const Axes order = common_order();
    Mesh outer = claim_.mesh;
    std::fill(outer.begin(), outer.end(), 1);
    for (const int axis : order) {
      std::vector<std::vector<Shape>> seen;
      for (const RankGroup& group : rank_groups(outer, claim_.split, tensors_)) {
        std::vector<Shape> pieces;
        pieces.reserve(tensors_.size());
        for (const auto& [shape, placements] : tensors_)
          pieces.push_back(local_shape(shape, {outer, placements, claim_.split}, group.first));
        if (std::ranges::count(seen, pieces) > 0) continue;
        if (!is_proved(seen.emplace_back(pieces), axis, false) && !is_proved(pieces, axis, true)) {
          if (rank_count(outer) > 1) attempt_.place.clear();
          return std::move(attempt_);
        }
      }
      outer[axis] = claim_.mesh[axis];
    }
    return {{true, "these sizes and this mesh, all real values"}};
  }

 private:
  /// An order of the axes in which every tensor may be cut.
  Axes common_order() const {
    Axes order;
    while (order.size() < claim_.mesh.size()) order.push_back(order.size());
    const auto suits = [&](const PlacedShape& tensor) {
      const Placements placements = with_wrapped_dims(tensor.placements, tensor.shape.size());
      for (int first = 0; first < order.size(); ++first) {
        for (int later = first + 1; later < order.size(); ++later) {
          if (blocks(placements[order[first]], order[first], placements[order[later]], order[later]))
            return false;
        }
      }
      return true;
    };
    while (!std::ranges::all_of(tensors_, suits)) {
      if (!std::next_permutation(order.begin(), order.end()))
        throw NoSymbolicForm("its tensors are cut by the mesh axes in different orders");
    }
    return order;
  }

  AxisCall call_on(const std::vector<Shape>& pieces, int axis) const {
    Sketch sketch = sketch_of(claim_);
    AxisCall call;
    size_t next = 0;
    const auto placed = [&] {
      const Placement own = tensors_[next].placements[axis].wrapped(pieces[next].size());
      ++next;
      return FormulaPlacement{own, own.dim() < 0 ? kMaxDims : own.dim(),
                              own.is_norm() ? Formula(own.norm_order()) : own.factor()};
    };
    for (std::optional<TensorType>& input : sketch.inputs) {
      if (input) input->shape = pieces[next];
      call.inputs.push_back(input ? placed() : FormulaPlacement{});
    }
    for (const AttrSpec& attr : claim_.op->attrs) {
      if (attr.kind == AttrKind::output_shape) sketch.attrs.set(attr.name, pieces[next]);
    }
    while (next < pieces.size()) call.outputs.push_back(placed());
    call.whole = constant_arguments(*claim_.op, sketch);
    return call;
  }

  bool is_proved(const std::vector<Shape>& pieces, int axis, bool is_exact) {
    AxisCall call = call_on(pieces, axis);
    const auto is_norm = [](const FormulaPlacement& each) { return each.kind.is_norm(); };
    if (claim_.mesh[axis] == 1 && std::ranges::any_of(call.outputs, is_norm))
      throw NoSymbolicForm("it has a norm on an axis of one rank");
    // One rank's term is the whole.
    if (claim_.mesh[axis] == 1) std::ranges::fill(call.inputs, FormulaPlacement{});
    Branches branches;
    do {
      Solver solver(context_, is_exact);
      Cuts cuts(solver, claim_.mesh[axis], claim_.split);
      std::optional<Gap> gap;
      try {
        Obligations obligations(solver, cuts, call, branching(solver, branches));
        // Or else there would be nothing to prove.
        if (solver.ask(true) != Solver::Answer::possible)
          throw NoSymbolicForm("its formula does not take this call");
        gap = obligations.first_gap();
      } catch (const NoSuchCall&) {
        throw NoSymbolicForm("its formula does not take this call");
      }
      if (!gap) continue;
      attempt_.has_gap |= !gap->is_past_limit;
      if (!gap->is_past_limit || attempt_.proof.text.empty())
        attempt_.proof.text = gap->is_past_limit ? OutOfSteps().what() : gap_text(*gap, *claim_.op);
      if (!gap->is_past_limit && gap->status == Status::wrong_values)
        note_place(*gap, solver, cuts, call, axis);
      return false;
    } while (branches.next());
    return true;
  }

  void note_place(const Gap& gap, Solver& solver, const Cuts& cuts, const AxisCall& call, int axis) {
    Shape element;
    for (int64_t slot = solver.value_of(gap.element.ndim).integer(); slot-- > 0;)
      element.push_back(solver.value_of(gap.element.slots[slot]).integer());
    attempt_.place = fmt::format("{}{}, {} rank {}{}", claim_.op->outputs[gap.output],
                                 element.empty() ? "" : to_string(element),
                                 call.outputs[gap.output].kind.is_partial() ? "with the term of" : "on",
                                 solver.value_of(cuts.rank()).integer(),
                                 claim_.mesh.size() > 1 ? fmt::format(" of axis {}", axis) : "");
  }

  const Claim& claim_;
  /// The inputs that are there, and then the outputs.
  std::vector<PlacedShape> tensors_;
  SolverContext context_;
  ProofAttempt attempt_;
};

}  // namespace

ProofAttempt attempt_proof(const Claim& claim) { return ClaimProver(claim).run(); }

}  // namespace spmdcheck::detail
