#include <sched.h>

#include <atomic>
#include <limits>
#include <thread>

#include "spmdcheck/props/search/search.h"

namespace spmdcheck::detail {
namespace {

/// Deals out one trial's blocks in order, and gathers their tallies.
class Dealer {
 public:
  /// Runs one block. False when there are none left.
  bool deal(Trial& trial, TimeBudget& budget) {
    int64_t begin = 0;
    int64_t end = 0;
    {
      const std::lock_guard lock(mutex_);
      if (next_ == 0) deadline_ = budget.begin(trial.weight);
      const bool late = next_ > 0 && budget.elapsed() >= deadline_;
      begin = next_;
      end = trial.tally.failure || late ? trial.cases : begin + std::min(trial.block, trial.cases - begin);
      next_ = end;
      budget.advance(trial.weight * static_cast<double>(end - begin) / static_cast<double>(trial.cases));
      if (begin == end || trial.tally.failure || late) return false;
    }
    Tally tally;
    trial.run(begin, end, tally);
    const std::lock_guard lock(mutex_);
    trial.tally += tally;
    return true;
  }

 private:
  std::mutex mutex_;
  int64_t next_ = 0;
  double deadline_ = 0;
};

void run_trials(std::span<Trial> trials, int threads, TimeBudget& budget) {
  std::vector<Dealer> dealers(trials.size());
  std::atomic<bool> broken = false;
  parallel_for(threads, threads, [&](size_t /*worker*/) {
    try {
      for (size_t i = 0; i < trials.size(); ++i) {
        while (!broken && dealers[i].deal(trials[i], budget)) {
        }
      }
    } catch (...) {
      broken = true;
      throw;
    }
  });
}

}  // namespace

bool Tally::count(int64_t number, const Outcome& outcome) {
  if (outcome.failed()) failure = number;
  ++(outcome.status == Status::skipped ? skipped : passed);
  return !outcome.failed();
}

Tally& Tally::operator+=(const Tally& other) {
  passed += other.passed;
  skipped += other.skipped;
  coverage += other.coverage;
  if (other.failure && (!failure || *other.failure < *failure)) failure = other.failure;
  return *this;
}

int64_t case_count(const Options& options, int64_t usual, int64_t least, int64_t footprint) {
  constexpr int64_t kElementsToSpend = 30'000'000;
  if (options.cases > 0) return options.cases;
  if (options.seconds > 0) return std::numeric_limits<int64_t>::max();
  return std::clamp(kElementsToSpend / std::max<int64_t>(footprint, 1), least, usual);
}

std::string not_repeatable(const Op& op) {
  return "the oracle or generator of " + op.name +
         " gave two answers to one question; both must be pure functions";
}

int thread_count(int jobs) {
  if (jobs > 0) return jobs;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& f) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr error;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count; i = next++) f(i);
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (!error) error = std::current_exception();
    }
  };
  if (const size_t wanted = std::min<size_t>(threads, count); wanted <= 1) {
    work();
  } else {
    // This thread only waits: its allocations would share cache lines with the ops and claims that all read.
    std::vector<std::jthread> workers;
    while (workers.size() < wanted) workers.emplace_back(work);
  }
  if (error) std::rethrow_exception(error);
}

std::vector<Result> search(const std::vector<std::unique_ptr<Subject>>& subjects, int threads,
                           TimeBudget& budget) {
  for (;;) {
    std::vector<Subject*> entrants;
    std::vector<Trial> trials;
    for (const std::unique_ptr<Subject>& subject : subjects) {
      if (std::optional<Trial> trial = subject->next_trial()) {
        entrants.push_back(subject.get());
        trials.push_back(std::move(*trial));
      }
    }
    if (trials.empty()) break;
    run_trials(trials, threads, budget);
    for (size_t i = 0; i < trials.size(); ++i) entrants[i]->learn(trials[i].tally);
  }
  std::vector<Result> results(subjects.size());
  parallel_for(subjects.size(), threads, [&](size_t i) { results[i] = subjects[i]->result(); });
  return results;
}

Result search(std::unique_ptr<Subject> subject, int threads, TimeBudget&& budget) {
  std::vector<std::unique_ptr<Subject>> subjects;
  subjects.push_back(std::move(subject));
  return std::move(search(subjects, threads, budget).front());
}

}  // namespace spmdcheck::detail
