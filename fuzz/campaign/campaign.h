#pragma once

#include "spmdcheck/fuzz/campaign/target_list.h"
#include "spmdcheck/fuzz/campaign/worker.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/search/mpi_group.h"

namespace spmdcheck::detail {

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
  double seconds;
  int64_t runs;
  int64_t features;
  int64_t findings;
  /// The targets that are running.
  std::vector<std::string> busy;
  bool is_ending;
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
