#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "sources.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/plan/planning.h"
#include "spmdcheck/rules/plan/plan_text.h"

namespace spmdcheck::cli {

ExitStatus plan_command(const Invocation& invocation) {
  Console console;
  const auto sources = detail::Source::at_path(invocation.arguments.at(0).text, console.error_sink());
  const auto own_rules = rule_files_at(invocation.plan.rules, console.error_sink());
  if (console.had_errors()) return kBadInput;

  ExitStatus status = kAllHold;
  detail::RuleBook book(invocation.options);
  book.add(own_rules, [&](const Result& result) {
    print_error(to_string(result) + "  note        no plan uses it\n");
    status = kNotAllHold;
  });

  // Nothing is printed unless every claim can be planned.
  const detail::File plans = detail::scratch_file();
  for (const detail::Source& source : sources) {
    const auto plan_one = [&](const detail::PlanRequest& request, int64_t line) {
      if (console.had_errors()) return;
      const detail::Plan plan = (invocation.plan.cheapest ? detail::plan_cheapest : detail::plan_by_axis)(
          request, book.rules_of(*request.source.op));
      const std::string text = invocation.plan.explain
                                   ? fmt::format("{}:{}: {}", detail::printable(source.name()), line,
                                                 detail::plan_explanation(request, plan))
                                   : detail::plan_json(plan);
      detail::write_all(plans.get(), text + "\n", "a scratch file");
    };
    detail::read_plan_requests(source, invocation.options.split, console.error_sink(), plan_one);
  }
  if (console.had_errors()) return kBadInput;
  if (std::fseek(plans.get(), 0, SEEK_SET) != 0) throw std::runtime_error("cannot write a scratch file");
  detail::copy_rest(plans.get(), stdout, "standard output");
  return status;
}

}  // namespace spmdcheck::cli
