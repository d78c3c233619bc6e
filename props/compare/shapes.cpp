// What can be said of a claim from its shapes alone, however large they are.
#include <fmt/core.h>

#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

/// For an oracle in one part. A formula knows no dtype but bool.
OutputTypes types_by_formula(const Op& op, const Sketch& call) {
  const FormulaResults results = run_formula(constant_arguments(op, call), {});
  if (!results.requirement.is(1)) throw OpError("its formula does not take these sizes");
  OutputTypes types;
  for (const FormulaTensor& output : results.outputs)
    types.push_back({known_shape(output.shape), output.is_bool.is(1) ? DType::boolean : DType::float64});
  return types;
}

OutputTypes types_for(const Op& op, const Sketch& call) {
  InlineVector<const TensorType*, kMaxInputs> inputs;
  for (const std::optional<TensorType>& input : call.inputs) inputs.push_back(input ? &*input : nullptr);
  OutputTypes types =
      op.types ? op.types({{inputs.begin(), inputs.end()}, call.attrs}) : types_by_formula(op, call);
  if (types.size() != op.outputs.size())
    throw OpError(fmt::format("it gives {} tensors, not {}", types.size(), op.outputs.size()));
  for (const TensorType& type : types) stated_numel(type.shape);
  return types;
}

}  // namespace

OutputTypes stated_types(const Claim& claim) {
  return claim.op->types || claim.op->formula ? types_for(*claim.op, sketch_of(claim)) : OutputTypes();
}

std::vector<PlacedShape> placed_shapes(const Claim& claim) {
  std::vector<PlacedShape> tensors;
  for (const std::optional<Operand>& input : claim.inputs) {
    if (input) tensors.push_back({input->type.shape, input->placements});
  }
  const OutputTypes outputs = stated_types(claim);
  for (size_t o = 0; o < std::min(outputs.size(), claim.outputs.size()); ++o)
    tensors.push_back({outputs[o].shape, claim.outputs[o]});
  return tensors;
}

int64_t stated_footprint(const Claim& claim) {
  int64_t total = 0;
  for (const auto& [shape, placements] : placed_shapes(claim))
    total += footprint(shape, claim.mesh, placements);
  return total;
}

bool can_run(const Claim& claim, int64_t most_footprint) {
  const auto is_storable = [](const PlacedShape& tensor) { return volume(tensor.shape) <= kMaxElements; };
  return rank_count(claim.mesh) <= kMaxRanks && std::ranges::all_of(placed_shapes(claim), is_storable) &&
         stated_footprint(claim) <= most_footprint && peak_bytes(footprint(claim)) <= usable_bytes();
}

Outcome judge_shapes(const Claim& claim) {
  const OutputTypes dense = stated_types(claim);
  if (dense.empty()) return {};
  for (size_t o = 0; o < dense.size(); ++o) {
    if (auto fault = missing_dim(claim, o, dense[o].shape)) return *fault;
  }
  for (const RankGroup& group : rank_groups(claim.mesh, claim.split, placed_shapes(claim))) {
    const int rank = group.first;
    Sketch piece{{}, claim.attrs};
    for (const std::optional<Operand>& input : claim.inputs) {
      piece.inputs.emplace_back();
      if (input)
        piece.inputs.back() = {local_shape(input->type.shape, claim.layout(input->placements), rank),
                               input->type.dtype};
    }
    for (const AttrSpec& spec : claim.op->attrs) {
      if (spec.kind == AttrKind::output_shape)
        piece.attrs.set(spec.name, local_shape(dense[0].shape, claim.layout(claim.outputs[0]), rank));
    }
    try {
      const OutputTypes own = types_for(*claim.op, piece);
      for (size_t o = 0; o < dense.size(); ++o) {
        if (auto fault = wrong_piece(claim, o, rank, own[o], dense[o])) return *fault;
      }
    } catch (const OpError& error) {
      return rank_error(claim, rank, error);
    }
  }
  return {};
}

std::optional<Outcome> missing_dim(const Claim& claim, size_t output, const Shape& dense) {
  for (const Placement placement : claim.outputs[output]) {
    if (placement.fits(dense.size())) continue;
    return Outcome{Status::wrong_shape,
                   fmt::format("{} has shape {}, with no dim {} to shard", claim.op->outputs[output],
                               to_string(dense), placement.dim())};
  }
  return std::nullopt;
}

std::optional<Outcome> wrong_piece(const Claim& claim, size_t output, int rank, const TensorType& piece,
                                   const TensorType& dense) {
  const auto fault = [&](std::string_view what, std::string_view got, std::string_view wanted) {
    return Outcome{Status::wrong_shape,
                   fmt::format("{} on rank {} has {} {} and should have {}", claim.op->outputs[output], rank,
                               what, got, wanted),
                   rank};
  };
  const Shape wanted = local_shape(dense.shape, claim.layout(claim.outputs[output]), rank);
  if (piece.shape != wanted) return fault("shape", to_string(piece.shape), to_string(wanted));
  if (piece.dtype != dense.dtype) return fault("dtype", name_of(piece.dtype), name_of(dense.dtype));
  return std::nullopt;
}

Outcome rank_error(const Claim& claim, int rank, const OpError& error) {
  return {Status::rank_error, fmt::format("on rank {}, {}: {}", rank, claim.op->name, error.what()), rank};
}

}  // namespace spmdcheck::detail
