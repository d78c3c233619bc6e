#include <fmt/core.h>

#include "commands.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/infer/infer.h"

namespace spmdcheck::cli {
namespace {

/// A sentence on how many are proved, and then the rules.
std::string rules_text(std::span<const Rule> rules, std::span<const Proof> proofs) {
  const int64_t proved = std::ranges::count_if(proofs, &Proof::is_proved);
  std::string text = proved == 0                   ? "None is proved.\n"
                     : proved == std::ssize(rules) ? "All are proved.\n"
                                                   : "Those not marked are proved.\n";
  for (size_t i = 0; i < rules.size(); ++i)
    text += rules[i].text + (proved == 0 || proofs[i].is_proved ? "\n" : "  # not proved\n");
  return text;
}

}  // namespace

ExitStatus infer_command(const Invocation& invocation) {
  const Op& op = op_named(invocation.arguments.at(0).text);
  const Inference found = infer_rules(op, invocation.options);
  const uint64_t seed = invocation.options.seed;
  const std::vector<Proof> proofs = proofs_of(found.rules, invocation.options);
  Console console;
  if (invocation.json) {
    const auto rules = Json::list(found.rules, [](const Rule& rule) { return rule.text; });
    Json json = report_head(ReportKind::infer);
    json.set("seed", seed).set("op", op.name).set("checks", found.checks).set("rules", rules);
    console.write(
        json.set("proved", Json::list(proofs, [](const Proof& each) { return each.is_proved; })).document());
  } else {
    console.write(fmt::format("# {}\n# Inferred, and checked on {} (seed {}). {}", printable(signature(op)),
                              counted(found.checks, "case"), seed, rules_text(found.rules, proofs)));
  }
  if (!found.rules.empty()) return kAllHold;
  print_error("spmdcheck: no rule could be checked; does the oracle accept what the generator draws?");
  return kNotAllHold;
}

}  // namespace spmdcheck::cli
