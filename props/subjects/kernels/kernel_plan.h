#pragma once

#include <deque>

#include "spmdcheck/props/subjects/kernels/request.h"
#include "spmdcheck/props/subjects/kernels/subject.h"

namespace spmdcheck::detail {

struct BuiltinKernel;

/// What a request asks to have judged. It owns the rules that its items point to.
class KernelPlan {
 public:
  /// One line of the report: a search, or a claim to replay.
  struct Item {
    std::string file;
    int64_t line;
    KernelSubject subject;
    std::optional<Claim> claim = {};
    /// Meant for one rank, and not just left with one.
    bool is_whole = false;
  };

  struct Effort {
    int64_t cases;
    int64_t steps;
  };

  /// Throws InputError for a faulty request.
  KernelPlan(const KernelRequest& request, Split split);
  KernelPlan(const KernelPlan&) = delete;
  KernelPlan& operator=(const KernelPlan&) = delete;

  std::vector<Item> items;
  /// How the ranks talk.
  Comm comm;

 private:
  KernelSubject& add(std::string_view kernel, std::string_view file, const Rule& rule, const Effort& effort);
  void add_builtin(const BuiltinKernel& kernel);
  void add_claims(const KernelRequest& request, const std::vector<const BuiltinKernel*>& kernels);

  Split split_;
  std::deque<Rule> rules_;
};

/// The command that replays a counterexample, but for its path. `processes` is 0 without MPI.
std::string replay_command(const KernelRequest& request, const std::string& kernel, int processes = 0);

}  // namespace spmdcheck::detail
