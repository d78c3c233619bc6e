#include "spmdcheck/props/search/search.h"

namespace spmdcheck::detail {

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

Result search(std::unique_ptr<Subject> subject, int threads) {
  std::vector<std::unique_ptr<Subject>> subjects;
  subjects.push_back(std::move(subject));
  TimeBudget unlimited({}, 1);
  return std::move(search(subjects, threads, unlimited).front());
}

}  // namespace spmdcheck::detail
