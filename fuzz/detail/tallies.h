// What a campaign knows. Under MPI every process hears all the news, and so knows the same.
#pragma once

#include "spmdcheck/fuzz/detail/corpus.h"
#include "spmdcheck/fuzz/detail/roster.h"
#include "spmdcheck/fuzz/detail/triage.h"
#include "spmdcheck/props/detail/report.h"

namespace spmdcheck::detail {

/// Of a shift that ended, or of its triage.
struct News {
  size_t target = 0;
  std::vector<Checks> checks = {};
  int64_t runs = 0;
  /// 0 unless it ran under libFuzzer.
  double seconds = 0;
  int64_t features = 0;
  int64_t gained = 0;
  int64_t peak_megabytes = 0;
  std::vector<CorpusEntry> entries = {};

  /// From triage: what the shift gave as the cause, and the input, if there was one.
  std::string cause = {};
  std::vector<std::string> inputs = {};
  bool ended_process = false;
  FuzzFinding finding = {};

  /// The sender has nothing more to tell.
  bool is_farewell = false;

  static void fields(auto& self, auto& visit) {
    visit(self.target, self.checks, self.runs, self.seconds, self.features, self.gained, self.peak_megabytes,
          self.entries, self.cause, self.inputs, self.ended_process, self.finding, self.is_farewell);
  }
};

class Tallies {
 public:
  explicit Tallies(const Roster& roster);

  /// Returns the finding, if the news has one with a new cause. It stays valid until the next call.
  Result* add(const News& news, double now);

  bool has_findings(size_t target) const { return !targets_[target].found.empty(); }
  bool has_finding(size_t target, const std::string& cause) const;
  const Lore& lore_of(size_t target) const { return targets_[target].lore; }
  /// With the subjects that are not fuzzed closed too.
  Lore fuzzing_lore_of(size_t target) const;

  int64_t runs() const;
  int64_t features() const;
  int64_t findings() const;

  /// In input order: each finding, and a verdict on each subject that has none.
  std::vector<Result> results() const;
  std::vector<Fuzzed> fuzzed(const Corpus& corpus) const;

 private:
  struct Found {
    size_t subject;
    std::string cause;
    Result result;
  };
  struct Tally {
    Lore lore;
    std::vector<Checks> checks;
    Fuzzed fuzzed;
    std::vector<Found> found = {};
    /// Shifts that ended early, and gave no new finding.
    int idle_incidents = 0;
  };

  Result labelled(size_t target, size_t subject, Result result) const;
  Result* add_finding(const News& news);

  const Roster& roster_;
  std::vector<Tally> targets_;
};

inline int64_t open_count(const Lore& lore) { return std::count(lore.closed.begin(), lore.closed.end(), 0); }

}  // namespace spmdcheck::detail
