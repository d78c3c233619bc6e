// The registry of ops, for Python: what an op takes and gives, and ops that are defined there.
#include <fmt/core.h>

#include "convert.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/sources/sources.h"

namespace spmdcheck::python {
namespace {

// In the order of their enums.
constexpr std::array<std::string_view, 10> kDomains = {
    "any",         "positive", "keys",   "index", "distinct_index",
    "class_index", "nonzero",  "truths", "mask",  "sorted"};
constexpr std::array<std::string_view, 9> kAttrKinds = {
    "boolean", "integer", "real", "text", "dim", "dims", "output_shape", "optional_real", "new_dim"};

template <class Enum, size_t Count>
Enum enum_named(const std::array<std::string_view, Count>& names, std::string_view name) {
  const auto* found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw InputError(unknown_name("kind", name, {names.begin(), names.end()}));
  return static_cast<Enum>(found - names.begin());
}

/// Name, domain, the input that it indexes, and whether it is optional.
using InputRow = std::tuple<std::string, std::string, std::string, bool>;

nb::tuple describe(const std::string& name) {
  const Op& op = op_named(name);
  std::vector<InputRow> inputs;
  inputs.reserve(op.inputs.size());
  for (const InputSpec& input : op.inputs)
    inputs.emplace_back(input.name, kDomains[static_cast<size_t>(input.domain)], input.into, input.optional);
  Attrs defaults;
  for (const AttrSpec& attr : op.attrs) {
    if (attr.fallback) defaults.set(attr.name, *attr.fallback);
  }
  return nb::make_tuple(inputs, to_python(defaults), op.outputs);
}

/// Calls Python from any thread. An exception there is a fault in the op's definition.
template <class F>
auto in_python(const F& f) {
  const nb::gil_scoped_acquire acquire;
  try {
    return f();
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) throw Interrupted();
    throw InputError(error.what());
  }
}

void define_op(const std::string& name, const std::vector<InputRow>& inputs,
               const std::vector<std::pair<std::string, std::string>>& attrs,
               const std::vector<std::string>& outputs, nb::callable run_object, nb::callable draw_object) {
  // The registry outlives the interpreter, so these are never let go.
  const nb::handle run = run_object.release();
  const nb::handle draw = draw_object.release();
  Op op;
  op.name = name;
  op.outputs = outputs;
  for (const auto& [input, domain, into, optional] : inputs)
    op.inputs.push_back({input, enum_named<Domain>(kDomains, domain), into, optional});
  for (const auto& [attr, kind] : attrs) op.attrs.push_back({attr, enum_named<AttrKind>(kAttrKinds, kind)});
  op.run = [run, count = inputs.size()](const OpCall& call) {
    return in_python([&] { return run_in_python(run, call, count); });
  };
  op.draw = [draw](Choices& choices) {
    return in_python([&] {
      const nb::object drawn = call_with_choices(draw, choices);
      Sketch sketch{{}, attrs_from(nb::cast<nb::dict>(drawn[1]))};
      for (const nb::handle type : drawn[0])
        sketch.inputs.push_back(type.is_none() ? std::nullopt : std::optional(type_from(type)));
      return sketch;
    });
  };
  register_op(std::move(op));
}

/// Claims on two ranks that a rule applies to, in which every rank has a piece.
std::vector<std::string> rule_uses(const std::string& text, int count, uint64_t seed) {
  const Rule rule = only_rule(text);
  const GuardSampler sampler({{&rule}, Split::chunk, /*most_ranks=*/2}, seed);
  Rng rng(seed);
  std::vector<std::string> claims;
  for (int i = 0; i < 20 * count && std::ssize(claims) < count && sampler.has_leads(); ++i) {
    const Claim claim = to_claim(sampler.space(), sampler.find(rng));
    Coverage coverage;
    ValueGenerator(claim).count(coverage);
    if (coverage.empty == 0) claims.push_back(to_json(claim));
  }
  return claims;
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("op_names", [] {
    std::vector<std::string> names;
    for (const Op* op : all_ops()) names.push_back(op->name);
    return names;
  });
  module.def("describe", describe);
  module.def("define_op", define_op);
  module.def("catalog", [](const std::string& op) {
    std::vector<std::string> texts;
    for (const Rule& rule : catalog_rules(op_named(op))) texts.push_back(rule.text);
    return texts;
  });
  module.def("rule_uses", rule_uses);
}

}  // namespace spmdcheck::python
