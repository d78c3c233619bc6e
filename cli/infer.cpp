#include <fmt/core.h>

#include "commands.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/infer/infer.h"

namespace spmdcheck::cli {

ExitStatus infer_command(const Invocation& invocation) {
  const Op& op = op_named(invocation.arguments.at(0).text);
  const Inference found = infer_rules(op, invocation.options);
  const uint64_t seed = invocation.options.seed;
  Console console;
  if (invocation.json) {
    const auto rules = Json::list(found.rules, [](const Rule& rule) { return rule.text; });
    Json json = report_head(ReportKind::infer);
    console.write(
        json.set("seed", seed).set("op", op.name).set("checks", found.checks).set("rules", rules).document());
  } else {
    console.write(fmt::format("# {}\n# Inferred, and checked on {} (seed {}).\n{}", printable(signature(op)),
                              counted(found.checks, "case"), seed,
                              join(found.rules, "", [](const Rule& rule) { return rule.text + "\n"; })));
  }
  if (!found.rules.empty()) return kAllHold;
  print_error("spmdcheck: no rule could be checked; does the oracle accept what the generator draws?");
  return kNotAllHold;
}

}  // namespace spmdcheck::cli
