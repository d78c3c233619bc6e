#include <map>

#include "commands.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"

namespace spmdcheck::cli {

ExitStatus ops_command(const Invocation& invocation) {
  Console console;
  std::map<const Op*, std::vector<std::string>> rules;
  for (const Source& source : Source::catalog()) {
    source.read_rules(console.error_sink(), [&](const Rule& rule) { rules[rule.op].push_back(rule.text); });
  }
  if (console.had_errors()) return kFault;

  const auto as_json = [&](const Op* op) {
    return Json::object({{"op", op->name}, {"signature", signature(*op)}, {"rules", Json::list(rules[op])}});
  };
  // The text is itself a rule file.
  const auto as_text = [&](const Op* op) {
    return "# " + printable(signature(*op)) + "\n" +
           join(rules[op], "", [](const std::string& rule) { return rule + "\n"; });
  };
  const std::vector<const Op*> ops =
      invocation.arguments.empty() ? all_ops() : std::vector{&op_named(invocation.arguments[0].text)};
  console.write(invocation.json ? report_head(ReportKind::ops).set("ops", Json::list(ops, as_json)).document()
                                : join(ops, "\n", as_text));
  return kAllHold;
}

}  // namespace spmdcheck::cli
