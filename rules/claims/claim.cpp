#include "spmdcheck/rules/claim.h"

#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/claims/claim_reader.h"
#include "spmdcheck/rules/claims/tensor_json.h"

namespace spmdcheck {
namespace {

using detail::join;
using detail::json_string;

bool is_negative_nan(double value) { return std::isnan(value) && std::signbit(value); }

/// The sign of a NaN matters to a kernel that reads it, but in a result it is an accident of the processor.
std::string values_json(const Tensor& tensor, bool signed_nans) {
  std::string json = "[";
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    if (i > 0) json += ", ";
    const std::string text =
        signed_nans && is_negative_nan(tensor.get(i)) ? "-nan" : element_to_string(tensor, i);
    // JSON readers take "-0" for the integer 0.
    json += !std::isfinite(tensor.get(i)) ? json_string(text) : text == "-0" ? "-0.0" : text;
  }
  return json + "]";
}

std::string type_json(const Shape& shape, DType dtype) {
  return fmt::format(R"("shape": {}, "dtype": "{}")", to_string(shape), name_of(dtype));
}

std::string placements_json(const Placements& placements) {
  return fmt::format(R"("placements": [{}])",
                     join(placements, ", ", [](Placement p) { return json_string(to_string(p)); }));
}

std::string operand_json(const std::optional<Operand>& input) {
  if (!input) return "null";
  std::string json =
      "{" + type_json(input->type.shape, input->type.dtype) + ", " + placements_json(input->placements);
  // Terms may combine to more than the dtype holds.
  if (input->values && (input->pieces.empty() || in_range(*input->values) || !is_finite(*input->values)))
    json += R"(, "values": )" + values_json(*input->values, true);
  if (!input->values && input->finite) json += R"(, "finite": true)";
  if (!input->pieces.empty())
    json += R"(, "pieces": [)" +
            join(input->pieces, ", ", [](const Tensor& piece) { return values_json(piece, true); }) + "]";
  return json + "}";
}

std::string attr_json(const Attrs::Entry& attr) {
  std::string value = to_string(attr.second);
  if (const auto* flag = std::get_if<bool>(&attr.second)) value = *flag ? "true" : "false";
  if (const auto* real = std::get_if<double>(&attr.second); real != nullptr && !std::isfinite(*real)) {
    value = json_string(value);
  }
  if (std::holds_alternative<std::monostate>(attr.second)) value = "null";
  return json_string(attr.first) + ": " + value;
}

}  // namespace

bool is_fixed(const Claim& claim) {
  return std::all_of(claim.inputs.begin(), claim.inputs.end(), [](const std::optional<Operand>& input) {
    return !input || (input->values && (!has_partial(input->placements) || !input->pieces.empty()));
  });
}

Claim parse_claim(std::string_view json) {
  std::vector<detail::Problem> problems;
  if (auto read = detail::read_claim(json, {}, problems)) return std::move(read->claim);
  throw InputError(join(problems, "\n", [&](const detail::Problem& problem) {
    return detail::format_problem({"claim", 1, 1, json}, problem);
  }));
}

std::string to_json(const Claim& claim) {
  const auto output_json = [](const Placements& placements) {
    return "{" + placements_json(placements) + "}";
  };
  return fmt::format(
      R"({{"format": 1, "op": {}, "attrs": {{{}}}, "mesh": {}, "split": "{}", "inputs": [{}], "outputs": [{}]{}{}}})",
      json_string(claim.op->name), join(claim.attrs, ", ", attr_json), to_string(claim.mesh),
      name_of(claim.split), join(claim.inputs, ", ", operand_json), join(claim.outputs, ", ", output_json),
      claim.seed ? fmt::format(R"(, "seed": {})", *claim.seed) : "",
      claim.label.empty() ? "" : R"(, "label": )" + json_string(claim.label));
}

std::string to_string(const Claim& claim) {
  const auto input_text = [](const std::optional<Operand>& input) {
    return input ? to_string(input->placements) : "None";
  };
  return fmt::format("{}({}) -> {}", claim.op->name, join(claim.inputs, ", ", input_text),
                     join(claim.outputs, ", ", [](const Placements& output) { return to_string(output); }));
}

std::string detail::tensor_json(const Tensor& tensor) {
  return "{" + type_json(tensor.shape(), tensor.dtype()) + R"(, "values": )" + values_json(tensor, false) +
         "}";
}

}  // namespace spmdcheck
