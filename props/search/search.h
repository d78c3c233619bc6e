#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

/// Shares out a run's time, and follows its progress. Work is weighed in subjects: one for each rule or
/// claim.
class TimeBudget {
 public:
  using Clock = std::chrono::steady_clock;
  /// Takes the fraction done. It is called from any thread, but from one at a time.
  using Progress = std::function<void(double)>;

  TimeBudget(const Options& options, int64_t subjects, Progress progress = {});

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Starts some work, and gives the elapsed time at which it must stop. Time that it leaves goes to later
  /// work.
  double begin(double weight);
  void advance(double weight);
  /// For work that turns out not to be needed.
  void skip(double weight) {
    begin(weight);
    advance(weight);
  }

 private:
  Clock::time_point start_ = Clock::now();
  double budget_;
  double total_;
  double unbegun_;
  double done_ = 0;
  Progress progress_;
  std::mutex mutex_;
};

struct Tally {
  int64_t passed = 0;
  int64_t skipped = 0;
  Coverage coverage;
  /// The first case that failed. The other counts mean nothing then.
  std::optional<int64_t> failure;

  /// Counts a case, and tells whether to go on.
  bool count(int64_t number, const Outcome& outcome);
  Tally& operator+=(const Tally& other);

  /// Whether so few cases could be checked that passing them means nothing.
  bool too_few() const { return passed == 0 || passed < skipped / 9; }
};

/// Numbered cases, each a function of its number alone. So threads can share them out in any way, and
/// still agree on the counts and on which is the first to fail.
struct Trial {
  int64_t cases = 0;
  /// How many go to a thread at once.
  int64_t block = 1;
  double weight = 1;
  /// Runs cases [begin, end), up to the first that fails.
  std::function<void(int64_t begin, int64_t end, Tally&)> run;
  Tally tally = {};
};

/// The number of cases for `options`, given the usual number and the footprint of one.
int64_t case_count(const Options& options, int64_t usual, int64_t least, int64_t footprint);

/// The error for a case that failed once, and then passed.
std::string not_repeatable(const Op& op);

/// `jobs`, or for 0 the number of cores that this process may use.
int thread_count(int jobs);

/// Calls `f` with 0 to count - 1, on several threads, and rethrows the first exception.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& f);

// The loop that every subject is judged by.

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

/// For one subject. Without a budget, it minds the time itself.
Result search(std::unique_ptr<Subject> subject, int threads, TimeBudget&& budget = {{}, 1});

}  // namespace spmdcheck::detail
