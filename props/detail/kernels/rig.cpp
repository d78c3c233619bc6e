#include "spmdcheck/props/detail/kernels/rig.h"

#include <fmt/core.h>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/kernels/detail/source/compile.h"
#include "spmdcheck/props/detail/footprint.h"
#include "spmdcheck/props/detail/kernels/acceptance.h"
#include "spmdcheck/props/detail/kernels/encoding.h"

namespace spmdcheck::detail {
namespace {

// What else a case costs, in steps.
constexpr int64_t kStepsPerRank = 10'000;
constexpr int64_t kStepsPerElement = 5;
constexpr int64_t kStepsPerDeath = 400'000;
constexpr int64_t kStepsPerTimeout = 1'000'000'000;

/// Even a kernel that takes cubic time is done with this many elements long before the limit.
constexpr int64_t kSmallCase = 100;

Status status_of(FaultKind kind, const Case& c, bool had_all_steps) {
  using enum FaultKind;
  if (kind == stuck) {
    const auto is_small = [](const auto& input) { return !input || volume(input->type.shape) <= kSmallCase; };
    return had_all_steps && std::all_of(c.inputs.begin(), c.inputs.end(), is_small) ? Status::hang
                                                                                    : Status::skipped;
  }
  constexpr std::array<std::pair<FaultKind, Status>, 11> kStatuses = {
      {{data_race, Status::data_race},
       {bad_access, Status::bad_access},
       {uninitialised_read, Status::uninitialised_read},
       {divergent_barrier, Status::divergent_barrier},
       {bad_call, Status::bad_call},
       {crash, Status::crash},
       {wrong_shape, Status::wrong_shape},
       {mismatch, Status::mismatched_collective},
       {hang, Status::hang},
       {unwritten_output, Status::unwritten_output},
       {nondeterministic, Status::nondeterministic}}};
  for (const auto& [fault, status] : kStatuses) {
    if (fault == kind) return status;
  }
  return Status::skipped;
}

uint64_t fingerprint_of(const Job& job) {
  uint64_t hash = fingerprint(job.claim);
  for (const JobTensor& input : job.inputs) {
    for (const Bytes& piece : input.pieces)
      hash = derive_seed(hash, fingerprint({reinterpret_cast<const char*>(piece.data()), piece.size()}));
  }
  return hash;
}

/// What the rule itself gets wrong, whatever the kernel does.
std::optional<Outcome> placement_fault(const Case& c, const Outputs& dense) {
  for (size_t o = 0; o < dense.size(); ++o) {
    const Layout layout = c.layout(c.outputs[o]);
    if (auto problem = split_problem(dense[o].shape(), layout)) return Outcome{Status::skipped, *problem};
    if (auto problem = layout_problem(dense[o].shape(), layout))
      return Outcome{Status::wrong_shape, c.op->outputs[o] + ": " + *problem};
  }
  return std::nullopt;
}

}  // namespace

Rig::Rig(std::unique_ptr<Executor> executor, std::string module, std::string comm)
    : executor_(std::move(executor)), module_(std::move(module)), comm_(std::move(comm)) {
  const Reply reply = executor_->run({});
  if (!reply.ranks.empty()) throw std::runtime_error(reply.ranks[0].report.fault.message);
  backend_ = reply.backend;
  most_ranks_ = reply.most_ranks;
}

std::string Rig::readable(std::string message) const {
  return with_source_lines(std::move(message), module_);
}

KernelRun Rig::run_job(const Job& job, const Case& c, const Outputs& dense) const {
  Reply reply = executor_->run(job);
  const auto worst = std::min_element(
      reply.ranks.begin(), reply.ranks.end(),
      [](const auto& a, const auto& b) { return a.report.fault.kind < b.report.fault.kind; });
  const Fault& fault = worst->report.fault;
  if (fault.kind == FaultKind::broken) throw std::runtime_error(fault.message);
  if (fault.kind == FaultKind::unsupported)
    throw InputError(readable(fault.message) + ", so there is no verdict");

  KernelRun run{.outcome = {},
                .fault = fault.kind,
                .steps = kStepsPerElement * footprint(c),
                .printed = std::move(reply.printed)};
  for (RankReply& rank : reply.ranks) {
    run.steps += rank.report.steps + kStepsPerRank;
    run.traffic.push_back(std::move(rank.traffic));
  }
  if (reply.died) run.steps += fault.kind == FaultKind::stuck ? kStepsPerTimeout : kStepsPerDeath;
  run.has_output =
      std::any_of(dense.begin(), dense.end(), [](const Tensor& output) { return output.numel() > 0; });
  if (fault) {
    const int rank = static_cast<int>(worst - reply.ranks.begin());
    const bool is_own = fault.kind != FaultKind::declined && fault.kind != FaultKind::mismatch &&
                        !fault.message.starts_with("the ranks") && reply.ranks.size() > 1;
    run.outcome = {status_of(fault.kind, c, job.most_steps >= kMostSteps || reply.died),
                   is_own ? fmt::format("on rank {}, {}", rank, fault.message) : fault.message, rank};
  } else {
    run.outputs = outputs_of(job, reply);
    run.outcome = accept_outputs(c, dense, run.outputs);
  }
  run.hints = std::move(reply.ranks[std::max(run.outcome.rank, 0)].report.hints);
  return run;
}

KernelRun Rig::run(const std::string& kernel, const Case& c, uint64_t salt, int64_t most_steps) const {
  Outputs dense;
  try {
    dense = dense_outputs(c);
  } catch (const OpError& error) {
    return {{Status::skipped, fmt::format("{} rejects the inputs: {}", c.op->name, error.what())}};
  }
  if (auto outcome = placement_fault(c, dense)) return {*outcome};

  Job job = job_of(c, dense);
  job.schedule = derive_seed(fingerprint_of(job), salt);
  job.kernel = kernel;
  job.most_steps = most_steps;
  job.runs = job.schedule % 8 == 0 ? 2 : 1;
  KernelRun run = run_job(job, c, dense);
  if (job.runs == 1 || !run.outcome.failed() || run.fault == FaultKind::stuck) return run;

  job.runs = 1;
  KernelRun first = run_job(job, c, dense);
  first.steps = run.steps += first.steps;
  if (first.outcome.failed()) return first;
  run.hints.insert(run.hints.begin(),
                   "this is the second of two calls on the same inputs, and the first was right");
  return run;
}

}  // namespace spmdcheck::detail
