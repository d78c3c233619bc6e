#include <fmt/core.h>

#include "commands.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/plan/plan.h"
#include "spmdcheck/rules/plan/plan.h"

namespace spmdcheck::cli {

ExitStatus plan_command(const Invocation& invocation) {
  Console console;
  const auto sources = Source::at_path(invocation.arguments.at(0).text, console.error_sink());
  const auto own_rules = rule_files_at(invocation.plan.rules, console.error_sink());
  if (console.had_errors()) return kBadInput;

  ExitStatus status = kAllHold;
  RuleBook book(invocation.options);
  book.add(own_rules, [&](const Result& result) {
    print_error(to_string(result) + "  note        no plan uses it\n");
    status = kNotAllHold;
  });

  // Nothing is printed unless every claim can be planned.
  const File plans = scratch_file();
  for (const Source& source : sources) {
    const auto plan_one = [&](const PlanRequest& request, int64_t line) {
      if (console.had_errors()) return;
      const Plan plan =
          (invocation.plan.cheapest ? plan_cheapest : plan_by_axis)(request, book.rules_for(request));
      const std::string text = invocation.plan.explain ? fmt::format("{}:{}: {}", printable(source.name()),
                                                                     line, plan_explanation(request, plan))
                                                       : plan_json(plan);
      write_all(plans.get(), text + "\n", "a scratch file");
    };
    read_plan_requests(source, invocation.options.split, console.error_sink(), plan_one);
  }
  if (console.had_errors()) return kBadInput;
  if (std::fseek(plans.get(), 0, SEEK_SET) != 0) throw std::runtime_error("cannot write a scratch file");
  copy_rest(plans.get(), stdout, "standard output");
  return status;
}

}  // namespace spmdcheck::cli
