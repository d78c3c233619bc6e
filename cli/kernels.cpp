#include <malloc.h>

#include "commands.h"

namespace spmdcheck::cli {

ExitStatus kernels_command(const Invocation& invocation) {
  Options options = invocation.options;
  options.save_in = kFailuresFolder;
  // Each case allocates much the same as the last, and fresh pages are slow to get.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  Console console;
  const TimeBudget clock(options, 1);
  const auto results = verify_kernels(
      invocation.kernels, options, [&](double fraction) { console.show_progress(fraction); },
      [&] {
        // Better to fail now than after the run.
        if (!invocation.junit.empty()) junit_report(invocation.junit, ReportKind::kernels);
      });
  if (!results) return kAllHold;
  Reporting reporting(ReportKind::kernels, invocation, console);
  for (const Result& result : *results) reporting.add(result);
  return reporting.finish(clock.elapsed());
}

}  // namespace spmdcheck::cli
