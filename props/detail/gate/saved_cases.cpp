#include <deque>
#include <filesystem>

#include "spmdcheck/props/detail/gate/gate.h"
#include "spmdcheck/props/detail/validation.h"
#include "spmdcheck/rules/detail/rule_text.h"
#include "spmdcheck/rules/detail/source.h"

namespace spmdcheck::detail {
namespace {

/// A kernel's counterexample may hold values that rules are not judged on.
bool is_for_rules(const Claim& claim) {
  return !claim.label.starts_with(kKernelFaultLabel) &&
         std::all_of(claim.inputs.begin(), claim.inputs.end(),
                     [](const auto& input) { return !input || !input->values || in_range(*input->values); });
}

/// What a case does on one axis, as a rule with no guard.
Rule rule_on_axis(const Case& c, int axis) {
  std::vector<std::string> placements;
  placements.reserve(c.inputs.size() + c.outputs.size());
  for (const auto& input : c.inputs) placements.push_back(input ? to_string(input->placements[axis]) : "R");
  for (const Placements& output : c.outputs) placements.push_back(to_string(output[axis]));
  return only_rule(placements_text(*c.op, placements));
}

void replay(const Rule& rule, const Case& saved, Finding& finding) {
  std::deque<Rule> earlier;
  AxisRules axes;
  for (int axis = 0; axis + 1 < saved.mesh.size(); ++axis)
    axes.push_back({&earlier.emplace_back(rule_on_axis(saved, axis)), saved.mesh[axis]});
  for_each_use(
      rule, axes, saved.mesh.back(), sketch_of(saved), saved.split,
      [&](const AxisRules& all, const Binding& binding) {
        if (finding.failure) return;
        Claim claim = saved;
        claim.outputs = binding.outputs;
        for (size_t i = 0; i < claim.inputs.size(); ++i) {
          std::optional<Operand>& input = claim.inputs[i];
          if (input && input->placements != binding.inputs[i])
            input = Operand{input->type, binding.inputs[i], input->values};
        }
        Filler filler(std::move(claim));
        filler.fill(0);
        Draft draft;
        draft.axes = {all.back()};
        finding.run(filler, {{&rule}, saved.split}, draft);
        // The fault may lie with an earlier axis, and so with some other rule.
        if (finding.failure && !axes.empty() &&
            try_case(without_last_axis(filler.current()), /*generated=*/true).status != Status::passed)
          finding.failure.reset();
      });
}

}  // namespace

std::vector<SavedCase> load_saved_cases(const std::string& folder, Split split, const ErrorSink& warn) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder, ignored) || std::filesystem::is_empty(folder, ignored)) return {};
  std::vector<SavedCase> saved;
  for (const Source& source : Source::at_path(folder, warn)) {
    if (source.holds_rules()) continue;
    source.read_claims(warn, [&](const Excerpt& text) {
      std::optional<Claim> claim = load_claim(text, {split}, /*vet=*/true, warn);
      if (claim && is_for_rules(*claim)) saved.push_back({source.name(), std::move(*claim)});
    });
  }
  return saved;
}

Finding replay_saved(const Rule& rule, std::span<const SavedCase> saved) {
  Finding finding;
  for (const SavedCase& each : saved) {
    if (each.instance.op != rule.op) continue;
    for (Case c = each.instance; !c.mesh.empty() && !finding.failure; c = without_last_axis(std::move(c)))
      replay(rule, c, finding);
    if (!finding.failure) continue;
    finding.notes.push_back("this is the saved counterexample " + each.path);
    break;
  }
  return finding;
}

}  // namespace spmdcheck::detail
