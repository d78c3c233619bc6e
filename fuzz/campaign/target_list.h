// From what was asked for to the targets of a campaign.
#pragma once

#include "spmdcheck/fuzz/targets/target.h"
#include "spmdcheck/props/subjects/kernels/request.h"
#include "spmdcheck/rules/sources/source.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
