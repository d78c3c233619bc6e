#include <fmt/core.h>

#include <deque>
#include <filesystem>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/gate/gate.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

/// A kernel's counterexample, or a claim's, may hold values that rules are not judged on.
bool is_for_rules(const Claim& claim) { return has_meant_values(claim) && !claim.refutes_kernel; }

/// Whether this file was saved for an op that is not loaded, and that so has no rule in this run.
bool is_for_another_plugin(const std::string& path, std::string_view json) {
  const std::string name = std::filesystem::path(path).stem();
  const std::string op = name.substr(0, name.rfind('-'));
  bool names_it = false;
  if (find_op(op) != nullptr || json_problem(json)) return false;
  JsonNode::with_root(json, [&](const JsonNode& root) {
    const std::optional<JsonNode> named = root.find("op");
    names_it = named && named->json() == json_string(op);
  });
  return names_it;
}

/// What a case does on one axis, as a rule with no guard.
Rule rule_on_axis(const Case& c, int axis) {
  std::vector<Pattern> patterns;
  patterns.reserve(c.inputs.size() + c.outputs.size());
  for (const auto& input : c.inputs) patterns.push_back({input ? input->placements[axis] : Placement()});
  for (const Placements& output : c.outputs) patterns.push_back({output[axis]});
  return make_rule(*c.op, std::move(patterns));
}

void replay(const Rule& rule, const Case& saved, StageResult& stage) {
  // Rules are combined in the order of the mesh.
  const auto is_out_of_turn = [](const auto& input) { return input && has_turns(input->placements); };
  if (std::ranges::any_of(saved.inputs, is_out_of_turn) || std::ranges::any_of(saved.outputs, has_turns))
    return;
  const std::vector<int64_t> factors = factors_for(saved);
  std::deque<Rule> earlier;
  AxisRules axes;
  for (int axis = 0; axis + 1 < saved.mesh.size(); ++axis)
    axes.push_back({&earlier.emplace_back(rule_on_axis(saved, axis)), saved.mesh[axis]});
  for_each_use(
      rule, axes, saved.mesh.back(), sketch_of(saved), saved.split,
      [&](const AxisRules& all, const Binding& binding) {
        if (stage.failure) return;
        Claim claim = saved;
        claim.outputs = binding.outputs;
        for (size_t i = 0; i < claim.inputs.size(); ++i) {
          std::optional<Operand>& input = claim.inputs[i];
          if (input && input->placements != binding.inputs[i])
            input = Operand{input->type, binding.inputs[i], input->values};
          if (input && binding.finite[i] && input->values && !is_finite(*input->values)) return;
          if (input && has_norm(input->placements) && input->values && first_negative(*input->values) >= 0)
            return;
          if (input) input->finite |= binding.finite[i];
        }
        ValueGenerator generator(std::move(claim));
        generator.fill(saved.seed.value_or(0));
        CaseStructure structure;
        structure.axes = {all.back()};
        stage.run(generator, {{&rule}, saved.split}, structure);
        // The fault may lie with an earlier axis, and so with some other rule.
        if (stage.failure && !axes.empty() &&
            try_case(without_last_axis(generator.current()), /*generated=*/true).status != Status::passed)
          stage.failure.reset();
      },
      factors);
}

}  // namespace

std::vector<SavedCase> load_saved_cases(const std::string& folder, Split split, const ErrorSink& errors) {
  std::error_code ignored;
  if (!std::filesystem::exists(std::filesystem::symlink_status(folder, ignored))) {
    const std::string meant = likely_meant(folder);
    if (std::filesystem::is_directory(meant, ignored) &&
        !load_saved_cases(meant, split, [](const std::string&) {}).empty()) {
      errors(fmt::format("{}: there is no such folder of saved cases; did you mean {}? If not, make it first",
                         printable(folder), in_quotes(meant)));
    }
    return {};
  }
  std::vector<SavedCase> saved;
  if (std::filesystem::is_regular_file(folder, ignored)) {
    errors(printable(folder) + ": expected a folder of saved cases, not a file");
    return saved;
  }
  for (const Source& source : Source::at_path(folder, errors, /*may_be_empty=*/true)) {
    if (source.holds_rules()) continue;
    source.read_claims(errors, [&](const Excerpt& text) {
      if (is_for_another_plugin(source.name(), text.text)) return;
      std::optional<Claim> claim = load_claim(
          text, {.split = split, .allow_sampled = true, .allow_model_size = true}, /*vet=*/true, errors);
      // The solver finds again what is too large to run.
      if (claim && is_for_rules(*claim) && !is_at_model_size(*claim))
        saved.push_back({source.name(), std::move(*claim)});
    });
  }
  return saved;
}

StageResult replay_saved(const Rule& rule, std::span<const SavedCase> saved) {
  StageResult stage;
  for (const SavedCase& each : saved) {
    if (each.instance.op != rule.op) continue;
    const int64_t before = stage.tally.passed;
    for (Case c = each.instance; !c.mesh.empty() && !stage.failure; c = without_last_axis(std::move(c)))
      replay(rule, c, stage);
    if (stage.tally.passed > before) stage.files.push_back(each.path);
    if (!stage.failure) continue;
    stage.notes.push_back("this is the saved counterexample " + each.path);
    break;
  }
  return stage;
}

}  // namespace spmdcheck::detail
