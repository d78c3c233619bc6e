#include "commands.h"
#include "spmdcheck/bench/dashboard/dashboard.h"

namespace spmdcheck::cli {

ExitStatus report_command(const Invocation& invocation) {
  DashboardRequest request{{}, invocation.report.output, invocation.report.title, SPMDCHECK_VERSION};
  for (const Argument& path : invocation.arguments) request.paths.push_back(path.text);
  Console console;
  console.tell(write_dashboard(request, [&](const std::string& message) { warn(invocation, message); }));
  return kAllHold;
}

}  // namespace spmdcheck::cli
