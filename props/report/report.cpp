#include "spmdcheck/props/report/report.h"

#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {

std::string_view name_of(ReportKind kind) {
  constexpr std::array kNames = {"check", "gate",     "kernels", "fuzz",  "mutate", "bench",
                                 "audit", "programs", "infer",   "prove", "ops"};
  return kNames[static_cast<size_t>(kind)];
}

void Summary::count(const Result& result) {
  if (!result.backend.empty()) {
    backend = result.backend;
    comm = result.comm;
  }
  checks += result.checks;
  replayed_files.insert(result.replayed_files.begin(), result.replayed_files.end());
  ++(result.verdict == Verdict::holds ? holds : result.verdict == Verdict::refuted ? refuted : vacuous);
  known += result.known ? 1 : 0;
  if (result.verdict == Verdict::holds && result.proof) ++(result.proof->is_proved ? proved : not_proved);
  if (result.verdict != Verdict::holds || result.bounds.empty()) return;

  // Bounds cannot be ranked, so the summary speaks of two dims where it can.
  constexpr int kDims = 2;
  const auto wide =
      std::ranges::find_if(result.bounds, [](const ShapeBound& each) { return each.ndim >= kDims; });
  const ShapeBound own = wide != result.bounds.end() ? *wide : result.bounds.back();
  const ShapeBound least = bound.value_or(own);
  bound = {std::min(least.ndim, own.ndim), std::min(least.size, own.size)};
}

std::string failure_message(const Result& result) {
  if (result.program_fault) return result.program_fault->outcome.message;
  return result.counterexample ? result.counterexample->outcome.message : join(result.notes, "; ");
}

std::vector<Result> by_finding(Result result) {
  std::vector<OtherFinding> others = std::exchange(result.other_findings, {});
  std::vector<Result> results(1 + others.size(), result);
  for (size_t i = 0; i < others.size(); ++i) {
    results[i + 1].counterexample = std::move(others[i].counterexample);
    results[i + 1].checks = others[i].checks;
    results[i + 1].notes = std::move(others[i].notes);
  }
  return results;
}

bool is_same_fault(const Result& a, const Result& b) {
  if (!a.counterexample || !b.counterexample) return failure_message(a) == failure_message(b);
  return a.backend.empty() || (a.counterexample->outcome.status == b.counterexample->outcome.status &&
                               a.counterexample->outcome.message == b.counterexample->outcome.message);
}

}  // namespace spmdcheck::detail
