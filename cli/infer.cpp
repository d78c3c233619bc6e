#include "spmdcheck/props/infer/infer.h"

#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"

namespace spmdcheck::cli {

ExitStatus infer_command(const Invocation& invocation) {
  using detail::join;
  using detail::json_string;
  using detail::Rule;
  const Op& op = op_named(invocation.arguments.at(0).text);
  const detail::Inference found = detail::infer_rules(op, invocation.options);
  const uint64_t seed = invocation.options.seed;
  Console console;
  if (invocation.json) {
    console.write(
        fmt::format(R"({{"format": 1, "seed": {}, "op": {}, "checks": {}, "rules": [{}]}})", seed,
                    json_string(op.name), found.checks,
                    join(found.rules, ",\n ", [](const Rule& rule) { return json_string(rule.text); })) +
        "\n");
  } else {
    console.write(fmt::format("# {}\n# Inferred, and checked on {} (seed {}).\n{}",
                              detail::printable(signature(op)), detail::counted(found.checks, "case"), seed,
                              join(found.rules, "", [](const Rule& rule) { return rule.text + "\n"; })));
  }
  if (!found.rules.empty()) return kAllHold;
  print_error("spmdcheck: no rule could be checked; does the oracle accept what the generator draws?");
  return kNotAllHold;
}

}  // namespace spmdcheck::cli
