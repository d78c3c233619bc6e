// The loop that every subject is judged by.
#pragma once

#include <memory>

#include "spmdcheck/props/search/trials.h"

namespace spmdcheck::detail {

/// Whatever gets a verdict: a rule, a claim, or a kernel under either.
class Subject {
 public:
  Subject() = default;
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject() = default;

  /// Its cases for the next round, if it has any.
  virtual std::optional<Trial> next_trial() = 0;
  /// How those went.
  virtual void learn(const Tally& tally) = 0;
  /// After the last round. This is where a failure is shrunk.
  virtual Result result() = 0;
};

/// Runs rounds until no subject has cases left. Threads share a round's cases, and then the calls of
/// `result`; the other calls come from this thread, in the subjects' order.
std::vector<Result> search(const std::vector<std::unique_ptr<Subject>>& subjects, int threads,
                           TimeBudget& budget);

/// For one subject that minds the time itself.
Result search(std::unique_ptr<Subject> subject, int threads);

}  // namespace spmdcheck::detail
