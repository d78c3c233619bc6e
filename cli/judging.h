#pragma once

#include "commands.h"
#include "console.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/rules.h"
#include "spmdcheck/rules/sources/source.h"

namespace spmdcheck::cli {

struct Judging {
  /// Vetted.
  const std::vector<detail::Source>& sources;
  int64_t subjects;
  detail::CheckPolicy policy;
  /// Only in the process that reports: each result before it is reported, and then the summary.
  std::function<void(Result&)> observe;
  std::function<void(detail::Summary&)> conclude;
};

/// What `check` and `gate` share. With --shard or under mpirun, this process judges only its part.
ExitStatus judge_and_report(const Invocation& invocation, Console& console, const Judging& judging);

/// Stands for all that decides a run's results, given that of its rules and claims. Never 0.
uint64_t run_digest(const Invocation& invocation, std::string_view command, uint64_t inputs);

}  // namespace spmdcheck::cli
