
#include <map>

#include "commands.h"
#include "console.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/rules/sources/source.h"

namespace spmdcheck::cli {

ExitStatus ops_command(const Invocation& invocation) {
  using detail::join;
  using detail::Json;
  Console console;
  std::map<const Op*, std::vector<std::string>> rules;
  for (const detail::Source& source : detail::Source::catalog()) {
    source.read_rules(console.error_sink(),
                      [&](const detail::Rule& rule) { rules[rule.op].push_back(rule.text); });
  }
  if (console.had_errors()) return kFault;

  const auto as_json = [&](const Op* op) {
    return Json::object({{"op", op->name}, {"signature", signature(*op)}, {"rules", Json::list(rules[op])}});
  };
  // The text is itself a rule file.
  const auto as_text = [&](const Op* op) {
    return "# " + detail::printable(signature(*op)) + "\n" +
           join(rules[op], "", [](const std::string& rule) { return rule + "\n"; });
  };
  const std::vector<const Op*> ops =
      invocation.arguments.empty() ? all_ops() : std::vector{&op_named(invocation.arguments[0].text)};
  console.write(
      invocation.json
          ? detail::report_head(detail::ReportKind::ops).set("ops", Json::list(ops, as_json)).document()
          : join(ops, "\n", as_text));
  return kAllHold;
}

}  // namespace spmdcheck::cli
