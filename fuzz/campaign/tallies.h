// What a campaign knows. Under MPI every process gets every update, and so knows the same.
#pragma once

#include "spmdcheck/fuzz/campaign/campaign.h"
#include "spmdcheck/fuzz/campaign/corpus.h"

namespace spmdcheck::detail {

/// Of a session that ended, or of its triage.
struct SessionUpdate {
  size_t target = 0;
  std::vector<Checks> checks = {};
  int64_t runs = 0;
  /// 0 unless it ran under libFuzzer.
  double seconds = 0;
  int64_t features = 0;
  int64_t gained = 0;
  int64_t peak_megabytes = 0;
  std::vector<CorpusEntry> entries = {};

  /// From triage: what the session gave as the cause, and the input, if there was one.
  std::string cause = {};
  std::vector<std::string> inputs = {};
  bool ended_process = false;
  FuzzFinding finding = {};

  /// The sender has nothing more to tell.
  bool is_last = false;

  static void fields(auto& self, auto& visit) {
    visit(self.target, self.checks, self.runs, self.seconds, self.features, self.gained, self.peak_megabytes,
          self.entries, self.cause, self.inputs, self.ended_process, self.finding, self.is_last);
  }
};

class Tallies {
 public:
  explicit Tallies(const TargetList& target_list);

  /// Returns the finding, if the update has one with a new cause. It stays valid until the next call.
  Result* add(const SessionUpdate& update, double now);

  bool has_findings(size_t target) const { return !targets_[target].found.empty(); }
  bool has_finding(size_t target, const std::string& cause) const;
  const TargetState& state_of(size_t target) const { return targets_[target].state; }
  /// With the subjects that are not fuzzed closed too.
  TargetState fuzzing_state_of(size_t target) const;

  /// Its runs, features and findings.
  CampaignStatus totals() const;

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
    TargetState state;
    std::vector<Checks> checks;
    Fuzzed fuzzed;
    std::vector<Found> found = {};
    /// Sessions that ended early, and gave no new finding.
    int idle_incidents = 0;
  };

  Result labelled(size_t target, size_t subject, Result result) const;
  Result* add_finding(const SessionUpdate& update);

  const TargetList& target_list_;
  std::vector<Tally> targets_;
};

inline int64_t open_count(const TargetState& state) {
  return std::count(state.closed.begin(), state.closed.end(), 0);
}

}  // namespace spmdcheck::detail
