#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {
namespace {

class Binder {
 public:
  Binder(Binding& binding, Split split) : binding_(binding), split_(split) {}

  /// The first piece of an axis sets its placements, and the others must agree.
  void bind_piece(const AxisRule& axis, const Sketch& piece, bool first, Aim aim) {
    const Rule& rule = *axis.rule;
    const Scope scope{&piece, axis.ranks, split_, axis.d, axis.e};
    for (size_t i = 0; i < rule.inputs.size(); ++i) {
      const Placement placement = resolve(rule.inputs[i], scope, aim);
      record(binding_.inputs[i], placement, first);
      check_input(piece.inputs[i], placement, axis.ranks);
    }
    for (size_t i = 0; i < rule.outputs.size(); ++i)
      record(binding_.outputs[i], resolve(rule.outputs[i], scope, aim), first);
    if (rule.single_dim && !evaluate(*rule.single_dim, scope).defined()) miss(1);
    if (!rule.guard) return;
    const bool holds = evaluate(*rule.guard, scope).truthy();
    if (!holds) miss(0.01);
    if (!holds || aim != kAnyWay) binding_.distance += distance(*rule.guard, scope, aim);
    if (holds && rule.finite.any()) note_finite(*rule.guard, rule.finite, scope);
  }

 private:
  void note_finite(const Expr& guard, InputSet asked, Scope scope) {
    for (int i = 0; i < kMaxInputs; ++i) {
      scope.not_finite[i] = asked[i];
      if (asked[i] && !evaluate(guard, scope).truthy()) scope.not_finite.reset(i);
    }
    binding_.finite |= asked & ~scope.not_finite;
  }

  void miss(double by) {
    binding_.applies = false;
    binding_.distance += by;
  }

  Placement resolve(const Pattern& pattern, const Scope& scope, Aim aim) {
    if (!pattern.dim) return pattern.placement;
    binding_.distance += distance_of_buried_tests(*pattern.dim, scope, aim);
    const Value value = evaluate(*pattern.dim, scope);
    const int64_t* dim = value.integer();
    if (dim == nullptr) miss(1);
    return Placement::shard(dim == nullptr                ? 0
                            : *dim < 0 || *dim > kMaxDims ? kMaxDims
                                                          : static_cast<int>(*dim));
  }

  void record(Placements& placements, Placement placement, bool first) {
    if (first) placements.push_back(placement);
    if (placements.back() != placement) miss(1);
  }

  void check_input(const std::optional<TensorType>& input, Placement placement, int ranks) {
    if (input ? !placement.fits(input->dtype) : placement.is_partial()) miss(1);
    if (!placement.is_shard() || !input) return;
    const int dim = placement.dim_in(input->shape.size());
    if (dim < 0) {
      miss(1 + squashed(std::abs(placement.dim()) + 1 - input->shape.size()));
    } else if (extent_of(input->shape[dim], ranks, ranks - 1, split_).size < 0) {
      miss(1);
    }
  }

  Binding& binding_;
  Split split_;
};

void cut(Shape& shape, Placement placement, int ranks, int rank, Split split) {
  const int dim = placement.dim_in(shape.size());
  if (dim >= 0) shape[dim] = extent_of(shape[dim], ranks, rank, split).size;
}

/// The distinct calls that the ranks of the latest axis are left with.
std::vector<Sketch> pieces_left(std::span<const Sketch> calls, const AxisRule& axis, const Binding& binding,
                                Split split) {
  std::vector<Sketch> pieces;
  Sketch piece;
  for (const Sketch& call : calls) {
    for (int rank = 0; rank < axis.ranks; ++rank) {
      piece = call;
      for (size_t i = 0; i < piece.inputs.size(); ++i) {
        if (auto& input = piece.inputs[i])
          cut(input->shape, binding.inputs[i].back(), axis.ranks, rank, split);
      }
      for (const AttrSpec& attr : axis.rule->op->attrs) {
        if (attr.kind != AttrKind::output_shape) continue;
        Shape shape = piece.attrs.get<Shape>(attr.name);
        cut(shape, binding.outputs[0].back(), axis.ranks, rank, split);
        piece.attrs.set(attr.name, shape);
      }
      if (std::find(pieces.begin(), pieces.end(), piece) == pieces.end()) pieces.push_back(piece);
    }
  }
  return pieces;
}

}  // namespace

int widest_ndim(const Sketch& call) {
  int ndim = 0;
  for (const auto& input : call.inputs) ndim = std::max(ndim, input ? input->shape.size() : 0);
  return ndim;
}

Sketch sketch_of(const Claim& claim) {
  Sketch call{{}, claim.attrs};
  for (const auto& input : claim.inputs)
    call.inputs.push_back(input ? std::optional(input->type) : std::nullopt);
  return call;
}

void bind_rules(const AxisRules& axes, const Sketch& call, Split split, Aim aim, Binding& binding) {
  binding.applies = true;
  binding.distance = 0;
  binding.finite.reset();
  binding.inputs.assign(call.inputs.size(), {});
  binding.outputs.assign(axes[0].rule->outputs.size(), {});
  Binder binder(binding, split);
  std::span<const Sketch> pieces(&call, 1);
  std::vector<Sketch> storage;
  for (int axis = 0; axis < axes.size(); ++axis) {
    const int later_axes = axes.size() - 1 - axis;
    for (size_t i = 0; i < pieces.size(); ++i) {
      binder.bind_piece(axes[axis], pieces[i], i == 0, later_axes == 0 && i == 0 ? aim : kAnyWay);
    }
    if (!binding.applies || later_axes == 0) {
      // Getting an earlier rule to apply is progress, however far off the next one then is.
      binding.distance += 1000.0 * later_axes;
      return;
    }
    storage = pieces_left(pieces, axes[axis], binding, split);
    pieces = storage;
  }
}

}  // namespace spmdcheck::detail
