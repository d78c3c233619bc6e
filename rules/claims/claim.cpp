#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/claims/claims.h"

namespace spmdcheck {
namespace {

using detail::join;
using detail::Json;

bool is_negative_nan(double value) { return std::isnan(value) && std::signbit(value); }

/// JSON has no infinity or NaN, and its readers take "-0" for the integer 0.
Json number_json(double value, const std::string& text) {
  return !std::isfinite(value) ? Json(text) : Json::parse(text == "-0" ? "-0.0" : text);
}

Json values_json(const Tensor& tensor, bool signed_nans = true) {
  Json json = Json::list();
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    const double value = tensor.get(i);
    json.push(
        number_json(value, signed_nans && is_negative_nan(value) ? "-nan" : element_to_string(tensor, i)));
  }
  return json;
}

Json type_json(const Shape& shape, DType dtype) {
  return Json::object({{"shape", Json::list(shape)}, {"dtype", name_of(dtype)}});
}

Json placements_json(const Placements& placements) {
  return Json::list(placements, [](Placement p) { return to_string(p); });
}

Json operand_json(const std::optional<Operand>& input) {
  if (!input) return {};
  Json json =
      type_json(input->type.shape, input->type.dtype).set("placements", placements_json(input->placements));
  // Terms may combine to more than the dtype holds.
  if (input->values && (input->pieces.empty() || in_range(*input->values) || !is_finite(*input->values)))
    json.set("values", values_json(*input->values));
  json.set_if_any("finite", !input->values && input->finite);
  json.set_if_any("pieces",
                  Json::list(input->pieces, [](const Tensor& piece) { return values_json(piece); }));
  return json;
}

Json attr_json(const AttrValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  if (const auto* real = std::get_if<double>(&value)) return number_json(*real, to_string(value));
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* list = std::get_if<Shape>(&value)) return Json::list(*list);
  return {};
}

}  // namespace

bool is_fixed(const Claim& claim) {
  return std::ranges::all_of(claim.inputs, [](const std::optional<Operand>& input) {
    return !input || (input->values && (!has_partial(input->placements) || !input->pieces.empty()));
  });
}

Claim parse_claim(std::string_view json) {
  std::vector<detail::Problem> problems;
  if (auto read = detail::read_claim(json, {.allow_model_size = true}, problems))
    return std::move(read->claim);
  throw InputError(join(problems, "\n", [&](const detail::Problem& problem) {
    return detail::format_problem({"claim", 1, 1, json}, problem);
  }));
}

Json detail::claim_json(const Claim& claim) {
  Json attrs = Json::object();
  for (const auto& [name, value] : claim.attrs) attrs.set(name, attr_json(value));
  const auto output_json = [](const Placements& placements) {
    return Json::object({{"placements", placements_json(placements)}});
  };
  Json json = Json::object({{"format", 1},
                            {"op", claim.op->name},
                            {"attrs", attrs},
                            {"mesh", Json::list(claim.mesh)},
                            {"split", name_of(claim.split)}});
  json.set("inputs", Json::list(claim.inputs, operand_json))
      .set("outputs", Json::list(claim.outputs, output_json));
  if (claim.seed) json.set("seed", *claim.seed);
  json.set_if_any("label", claim.label).set_if_any("refutes_kernel", claim.refutes_kernel);
  json.set_if_any("sampled", claim.is_sampled);
  return json;
}

std::string to_json(const Claim& claim) { return detail::claim_json(claim).text(); }

std::string to_string(const Claim& claim) {
  const auto input_text = [](const std::optional<Operand>& input) {
    return input ? to_string(input->placements) : "None";
  };
  return fmt::format("{}({}) -> {}", claim.op->name, join(claim.inputs, ", ", input_text),
                     join(claim.outputs, ", ", [](const Placements& output) { return to_string(output); }));
}

Json detail::tensor_json(const Tensor& tensor, bool signed_nans) {
  return type_json(tensor.shape(), tensor.dtype()).set("values", values_json(tensor, signed_nans));
}

}  // namespace spmdcheck
