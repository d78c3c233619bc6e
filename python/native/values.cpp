// Drawing, splitting, comparing and simplifying the values of the cases that a framework runs.
#include <fmt/core.h>

#include <cmath>

#include "convert.h"
#include "spmdcheck/core/distribute.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::python {
namespace {

Claim claim_from(const std::string& json, bool has_outputs) {
  std::optional<Claim> claim =
      load_claim({"claim", 1, 1, json}, {.to_plan = !has_outputs}, /*vet=*/false, throw_error);
  if (!claim) throw InputError("it is not a claim");
  return *claim;
}

/// The whole tensor, and each rank's piece.
nb::object operand_to_python(const Claim& claim, const std::optional<Operand>& input) {
  if (!input || !input->values) return nb::none();
  const Layout layout = claim.layout(input->placements);
  return nb::make_tuple(to_python(*input->values),
                        tuple_of(input->pieces.empty() ? split(*input->values, layout) : input->pieces));
}

nb::list operands_of(const Case& c) {
  nb::list operands;
  for (const auto& input : c.inputs) operands.append(operand_to_python(c, input));
  return operands;
}

nb::list fill(const std::string& json, uint64_t seed) {
  return operands_of(ValueGenerator(claim_from(json, /*has_outputs=*/false)).fill(seed, Emphasis::ordinary));
}

std::optional<std::tuple<uint64_t, std::string_view, std::string>> refute(const std::string& json,
                                                                          uint64_t seed, int cases) {
  ValueGenerator generator(claim_from(json, /*has_outputs=*/true));
  std::optional<std::tuple<uint64_t, std::string_view, std::string>> found;
  for (uint64_t each = seed; each != seed + cases; ++each) {
    const Outcome outcome = try_case(generator.fill(each, Emphasis::ordinary), /*generated=*/true);
    const bool silent = outcome.failed() && outcome.status != Status::rank_error;
    if (silent || (outcome.failed() && !found)) found = {each, name_of(outcome.status), outcome.message};
    if (silent) break;
  }
  return found;
}

nb::tuple claim_output_types(const std::string& json) {
  return tuple_of(output_types(claim_from(json, /*has_outputs=*/false)));
}

/// A framework's result. Its dtype may be one that no oracle has, so that is kept as text.
struct Answer {
  explicit Answer(nb::handle tensor)
      : shape(shape_from(tensor[0])),
        dtype(nb::cast<std::string>(tensor[1])),
        values(nb::cast<std::vector<double>>(tensor[2])) {}

  Shape shape;
  std::string dtype;
  std::vector<double> values;
};

/// Floats may differ by `tolerance` times the greatest of 1, `scale` and the wanted values.
std::optional<std::string> difference(const std::string& name, nb::handle got_tensor,
                                      nb::handle wanted_tensor, double tolerance, double scale) {
  const Answer got(got_tensor);
  const Answer wanted(wanted_tensor);
  if (got.dtype != wanted.dtype)
    return fmt::format("{} is {} and should be {}", name, got.dtype, wanted.dtype);
  if (got.shape != wanted.shape || got.values.size() != wanted.values.size())
    return fmt::format("{} has shape {} and should have {}", name, to_string(got.shape),
                       to_string(wanted.shape));
  for (const double value : wanted.values) scale = std::max(scale, std::abs(value));
  const double allowed =
      wanted.dtype.find("float") == std::string::npos ? 0 : tolerance * std::max(scale, 1.0);
  for (size_t at = 0; at < got.values.size(); ++at) {
    if (std::abs(got.values[at] - wanted.values[at]) <= allowed) continue;
    const std::string place =
        got.shape.empty() ? "" : to_string(coordinates(got.shape, static_cast<int64_t>(at)));
    return fmt::format("{}{} is {:.9g} and should be {:.9g}", name, place, got.values[at], wanted.values[at]);
  }
  return std::nullopt;
}

/// Each of `operands` is its placements, its whole and its pieces, and whether its values may change.
nb::list simplify(nb::handle mesh, const nb::list& operands, const nb::callable& fails) {
  Op stand_in;
  Claim open{&stand_in, {}, mesh_from(mesh), Split::chunk, {}, {}, ""};
  Case c = open;
  for (const nb::handle each : operands) {
    const Tensor whole = tensor_from(each[1]);
    Operand operand{{whole.shape(), whole.dtype()}, layout_from(mesh, each[0]).placements, whole};
    for (const nb::handle piece : has_partial(operand.placements) ? nb::object(each[2]) : nb::tuple())
      operand.pieces.push_back(tensor_from(piece));
    stand_in.inputs.push_back({"input"});
    c.inputs.emplace_back(operand);
    open.inputs.emplace_back(nb::cast<bool>(each[3]) ? Operand{operand.type, operand.placements} : operand);
  }
  if (c.inputs.empty()) return {};
  const CaseRunner runner{.run =
                              [&](const Case& edited, bool /*generated*/) {
                                return Outcome{nb::cast<bool>(fails(operands_of(edited)))
                                                   ? Status::wrong_values
                                                   : Status::passed};
                              },
                          .is_plain = nullptr};
  return operands_of(simplify_values(std::move(c), ValueGenerator(std::move(open)), runner));
}

}  // namespace

void bind_values(nb::module_& module) {
  nb::class_<Placement>(module, "Placement")
      .def("__init__",
           [](Placement* self, nb::handle text) {
             new (self) Placement(placements_from(nb::make_tuple(text))[0]);
           })
      .def_prop_ro("is_shard", &Placement::is_shard)
      .def_prop_ro("is_partial", &Placement::is_partial)
      .def_prop_ro("dim", &Placement::dim)
      .def_prop_ro("factor", &Placement::factor)
      .def_prop_ro("turn", &Placement::turn)
      .def_prop_ro("norm_order", &Placement::norm_order)
      .def_prop_ro("reduction", [](Placement self) { return name_of(self.reduction()); })
      .def("wrapped", [](Placement self, int ndim) { return to_string(self.wrapped(ndim)); });
  module.def("fill", fill);
  module.def("refute", refute);
  module.def("output_types", claim_output_types);
  module.def("own_name", [](const std::string& name) {
    const Op* op = find_op(name);
    return op != nullptr ? std::optional(op->name) : std::nullopt;
  });
  module.def("split", [](nb::handle whole, nb::handle mesh, nb::handle placements, uint64_t seed) {
    return tuple_of(split(tensor_from(whole), layout_from(mesh, placements), seed));
  });
  module.def("difference", difference);
  module.def("simplify", simplify);
  module.def("show", [](nb::handle tensor) { return to_string(tensor_from(tensor)); });
}

}  // namespace spmdcheck::python
