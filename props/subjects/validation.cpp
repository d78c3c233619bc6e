#include <fmt/core.h>

#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/props/case.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

void require(bool condition, std::string_view problem) {
  if (!condition) throw std::invalid_argument(fmt::format("malformed claim: {}", problem));
}

void require_operand(const Operand& input, const Layout& layout) {
  const auto is_its_type = [&](const Shape& shape, DType dtype) {
    return TensorType{shape, dtype} == input.type;
  };
  require_splittable(input.type.shape, input.type.dtype, layout);
  require(!input.values || is_its_type(input.values->shape(), input.values->dtype()),
          "values do not match their type");
  require(!input.values || !has_norm(input.placements) || first_negative(*input.values) < 0,
          "a negative value is no norm");
  require(input.pieces.empty() ||
              (input.values && is_its_type(whole_shape(input.pieces, layout), input.pieces[0].dtype())),
          "pieces need values, and must match their type");
}

std::optional<ClaimFault> memory_fault(int64_t elements) {
  constexpr double kGiB = 1 << 30;
  if (peak_bytes(elements) <= usable_bytes()) return std::nullopt;
  return ClaimFault{
      "/inputs",
      fmt::format(
          "this case and its pieces need about {:.1f} GiB, past the limit of {:.1f} GiB of memory here",
          static_cast<double>(peak_bytes(elements)) / kGiB, static_cast<double>(usable_bytes()) / kGiB)};
}

std::optional<ClaimFault> output_fault(const ReadClaim& read, const OutputTypes& dense) {
  const Claim& claim = read.claim;
  for (size_t o = 0; o < std::min(claim.outputs.size(), dense.size()); ++o) {
    const std::string path = fmt::format("/outputs/{}", o);
    if (o < read.mapped_dims.size() && read.mapped_dims[o] >= 0 && read.mapped_dims[o] != dense[o].ndim()) {
      return ClaimFault{
          path + "/dims_mapping",
          fmt::format("dims_mapping needs an entry for each dim of shape {}", to_string(dense[o].shape))};
    }
    if (auto problem = split_problem(dense[o].shape, claim.layout(claim.outputs[o])))
      return ClaimFault{path, *problem};
  }
  return std::nullopt;
}

}  // namespace

void require_well_formed(const Claim& claim) {
  require(claim.op != nullptr, "it has no op");
  require(claim.inputs.size() == claim.op->inputs.size(), "it has the wrong number of inputs");
  require(claim.outputs.size() == claim.op->outputs.size(), "it has the wrong number of outputs");
  for (const AttrSpec& spec : claim.op->attrs) {
    const AttrValue* value = claim.attrs.find(spec.name);
    require(value != nullptr && is_of_kind(*value, spec.kind),
            fmt::format("{} must be {}", spec.name, describe(spec.kind)));
  }
  for (size_t i = 0; i < claim.inputs.size(); ++i) {
    const std::optional<Operand>& input = claim.inputs[i];
    require(input || claim.op->inputs[i].optional, "a required input is absent");
    if (input) require_operand(*input, claim.layout(input->placements));
  }
  for (const Placements& output : claim.outputs) {
    require(output.size() == claim.mesh.size(), "an output needs one placement for each mesh axis");
  }
}

Outputs accepted_outputs(Claim claim, uint64_t seed) {
  // An op may reject some values and not others, so one draw is not enough to blame the claim.
  const int tries = is_fixed(claim) || footprint(claim) > (1 << 16) ? 1 : 16;
  ValueGenerator generator(std::move(claim));
  for (int i = 0;; ++i) {
    try {
      return dense_outputs(
          generator.fill(derive_seed(seed, i), i % 2 == 1 ? Emphasis::units : Emphasis::ordinary));
    } catch (const OpError&) {
      if (i + 1 == tries) throw;
    }
  }
}

OutputTypes output_types(const Claim& claim) {
  InlineVector<const TensorType*, kMaxInputs> inputs;
  bool needs_values = claim.op->run || claim.op->check_whole;
  for (const std::optional<Operand>& input : claim.inputs) {
    // An index may be out of range or repeat, and where there are too few slots it must.
    const bool is_distinct = claim.op->inputs[inputs.size()].domain == Domain::distinct_index;
    needs_values |= input && (input->values || input->type.is_empty() || is_distinct);
    inputs.push_back(input ? &input->type : nullptr);
  }
  OutputTypes types;
  if (needs_values) {
    for (const Tensor& output : accepted_outputs(claim, 0)) types.push_back(output.type());
  } else {
    types = claim.op->types({{inputs.begin(), inputs.end()}, claim.attrs});
    for (const TensorType& type : types) checked_numel(type.shape);
  }
  return types;
}

ClaimFault rejection(const Op& op, const OpError& error) {
  return {"/inputs", fmt::format("{} rejects these inputs: {}", op.name, error.what())};
}

std::optional<ClaimFault> vet_claim(const ReadClaim& read, bool allow_model_size) {
  try {
    if (allow_model_size && is_at_model_size(read.claim)) return output_fault(read, stated_types(read.claim));
    if (auto fault = memory_fault(footprint(read.claim))) return fault;
    return output_fault(read, output_types(read.claim));
  } catch (const OpError& error) {
    return rejection(*read.claim.op, error);
  }
}

std::optional<Claim> load_claim(const Excerpt& text, const ReadOptions& options, bool vet,
                                const ErrorSink& errors) {
  std::vector<Problem> problems;
  std::optional<ReadClaim> read = read_claim(text.text, options, problems);
  if (read && read->claim.is_sampled) {
    if (!options.allow_sampled)
      problems.push_back(
          problem_at(text.text, "/sampled", "only `spmdcheck kernels --replay` can run a case this large"));
  } else if (const auto fault = read && vet ? vet_claim(*read, options.allow_model_size) : std::nullopt) {
    problems.push_back(problem_at(text.text, fault->path, fault->message));
  }
  for (const Problem& problem : problems) errors(format_problem(text, problem));
  if (!read || !problems.empty()) return std::nullopt;
  return std::move(read->claim);
}

}  // namespace spmdcheck::detail
