#include "spmdcheck/bench/dashboard/results.h"

namespace spmdcheck::detail {
namespace {

bool is_of_users_file(const Result& result) {
  return result.file.ends_with(".cu") ||
         (result.counterexample && result.counterexample->replay.find(" --source ") != std::string::npos);
}

/// A timing does not name a user's file, so a fault in one counts against all of theirs for the op.
bool runs_kernel(const Timing& timing, const Result& failure) {
  if (timing.op != failure.op) return false;
  if (is_of_users_file(failure)) return timing.implementation == kUsersSource;
  return timing.implementation == kBuiltIn || timing.implementation == kGatherFirst;
}

void withhold(BenchRun& run, const Result& failure) {
  for (Timing& timing : run.timings) {
    if (!runs_kernel(timing, failure)) continue;
    timing.samples.clear();
    timing.error = kWithheld;
  }
}

/// The emulator runs the same source that a GPU does.
void withhold_everywhere(std::vector<SavedRun>& runs, const Result& failure) {
  const std::string backend = failure.backend == "emulator" ? "cuda" : failure.backend;
  for (SavedRun& each : runs) {
    if (each.run.backend == backend) withhold(each.run, failure);
  }
}

/// A failure's label names the variant that it was found on, unless a generated case showed it.
bool verifies_again(const Timing& timing, const Result& failure) {
  const bool was_sharded = failure.counterexample && rank_count(failure.counterexample->shrunk.mesh) > 1;
  return runs_kernel(timing, failure) && timing.error.empty() &&
         (failure.label.empty() ? timing.ranks > 1 || !was_sharded : timing.name == failure.label);
}

/// `bench` times only what it has verified, so a later time means that the fault is gone.
bool is_mended(const Result& failure, const BenchRun& run, std::span<const SavedRun> later) {
  return std::ranges::any_of(later, [&](const SavedRun& each) {
    const std::vector<Timing>& timings = each.run.timings;
    // On another machine, the same code may pass and still be wrong.
    const bool tells = each.run.machine == run.machine || each.run.commit != run.commit;
    return each.run.backend == run.backend && tells &&
           std::ranges::any_of(timings, [&](const Timing& t) { return verifies_again(t, failure); });
  });
}

}  // namespace

void withhold_wrong_timings(SavedResults& results) {
  std::vector<SavedRun>& runs = results.runs;
  for (auto& [name, run] : runs) {
    for (Result& failure : run.failures) {
      failure.backend = run.backend;
      withhold(run, failure);
      for (SavedRun& other : runs) {
        if (other.run.backend == run.backend && is_same_code(other.run, run)) withhold(other.run, failure);
      }
    }
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    BenchRun& run = runs[i].run;
    std::erase_if(run.failures, [&](const Result& failure) {
      return is_mended(failure, run, std::span(runs).subspan(i + 1));
    });
  }

  const auto withhold_refuted = [&](const std::vector<Result>& judged) {
    for (const Result& result : judged) {
      if (result.verdict == Verdict::refuted) withhold_everywhere(runs, result);
    }
  };
  for (const SavedRun& each : runs) withhold_refuted(each.run.failures);
  for (const SavedReport& each : results.reports) withhold_refuted(each.results);
  for (const SavedMutation& each : results.mutations) withhold_refuted(each.unsound);
}

}  // namespace spmdcheck::detail
