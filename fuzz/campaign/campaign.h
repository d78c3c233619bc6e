// A campaign: fuzzing many targets, for a time.
#pragma once

#include "spmdcheck/fuzz/campaign/worker.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/share/share.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/rules/sources/sources.h"

namespace spmdcheck::detail {

// From what was asked for to the targets of a campaign.

struct TargetList {
  std::vector<TargetSpec> targets;
  /// For each subject of each target, its place in the input.
  std::vector<std::vector<int64_t>> positions;

  /// The sources must have been vetted.
  void add_sources(const std::vector<Source>& sources, Split split);
  /// The built-in kernels, or a user's. Throws InputError for a faulty request.
  void add_kernels(const KernelRequest& request, Split split);
  /// Redistribution, plans and the parsers.
  void add_own_code();

  /// Keeps the targets whose names match any of these shell patterns. Throws InputError if one matches none.
  void keep_matching(const std::vector<std::string>& patterns);
  /// With more shares than targets, several shares get the same one.
  void keep_share(int index, int count);

  uint64_t digest() const;

 private:
  /// Returns its number.
  size_t open(TargetSpec spec);
  void add(size_t target, TargetSubject subject);
  void keep_if(const std::function<bool(size_t)>& wanted);

  int64_t subjects_ = 0;
};

struct CampaignSettings {
  /// `cases` is the fuzzer's runs for each subject. With neither that nor `seconds`, it goes on until
  /// interrupted.
  Options options;
  std::string corpus;
  std::string fuzzer;
  std::vector<std::string> plugins;
  WorkerLimits limits;
};

struct CampaignStatus {
  double seconds = 0;
  int64_t runs = 0;
  int64_t features = 0;
  int64_t findings = 0;
  /// The targets that are running.
  std::vector<std::string> busy;
  bool is_ending = false;
};

struct CampaignListener {
  std::function<void(const CampaignStatus&)> progress;
  /// Once it has been saved.
  std::function<void(const Result&)> found;
  std::function<void(const std::string&)> warn;
};

struct CampaignOutcome {
  std::vector<Result> results;
  std::vector<Fuzzed> fuzzed;
  /// It ended early, since workers could not be started.
  bool broke_down;
};

/// Every member of the group calls this with the same targets. SIGINT, SIGTERM and SIGHUP end it as its time
/// would, after shrinking what has been found; a second signal skips that.
CampaignOutcome run_campaign(const TargetList& target_list, const CampaignSettings& settings, MpiGroup& group,
                             const CampaignListener& listener);

}  // namespace spmdcheck::detail
