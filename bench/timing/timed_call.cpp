#include "spmdcheck/bench/timing/timed_call.h"

#include <fmt/core.h>

#include <chrono>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/sharded/sharded.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

/// The values of a larger tensor are in the saved counterexample alone, and not in the run's record.
constexpr int64_t kMostValuesKept = 4096;
constexpr double kLeastSecondsForATiming = 10;

void count_bytes(const Job& job, const Op& op, Timing& timing) {
  const BuiltinKernel* builtin = builtin_named(op.name);
  for (const JobTensor& input : job.inputs) {
    timing.input_bytes += bytes_of(input);
    if (builtin != nullptr && input.name == builtin->unread_input) continue;
    const bool only_picks = builtin != nullptr && input.name == builtin->picked_input;
    timing.bytes += std::min(bytes_of(input), only_picks ? bytes_of(job.outputs[0]) : INT64_MAX);
  }
  for (const JobTensor& output : job.outputs) timing.bytes += bytes_of(output);
}

std::optional<std::string> unsplittable(const Case& c, const Outputs& dense) {
  for (const std::optional<Operand>& input : c.inputs) {
    if (!input) continue;
    if (auto problem = split_problem(input->type.shape, c.layout(input->placements))) return problem;
  }
  for (size_t o = 0; o < dense.size(); ++o) {
    if (auto problem = split_problem(dense[o].shape(), c.layout(c.outputs[o]))) return problem;
  }
  return std::nullopt;
}

Timing baseline_of(Timing timing, const char* implementation) {
  timing.implementation = implementation;
  timing.name = fmt::format("{}/{}/{}", timing.workload, implementation, timing.variant);
  return timing;
}

bool suits_cub(const Workload& workload, const Job& job) {
  const bool sorts = workload.op->ties && builtin_named(workload.op->name) != nullptr;
  if (!sorts || workload.dtype != DType::float32) return false;
  const Shape& shape = job.inputs[0].shape;
  return Lanes(shape, wrap_dim(workload.attrs.get<int64_t>("dim"), shape.size())).inner == 1;
}

}  // namespace

std::string TimedCall::kernel_of(const Variant& variant) const {
  return setup_.kernels.source.empty() ? variant.workload.kernel : "";
}

Timing TimedCall::timing_of(const Variant& variant) const {
  const Workload& workload = variant.workload;
  Timing timing{.name = workload.name + "/" + variant.name,
                .workload = workload.name,
                .op = workload.op->name,
                .implementation = kernel_of(variant).empty() ? kUsersSource : kBuiltIn,
                .variant = variant.name,
                .call = call_text(workload),
                .dtype = std::string(name_of(workload.dtype)),
                .index = std::string(workload.index ? name_of(*workload.index) : ""),
                .ranks = variant.ranks};
  if (variant.ranks > 1) {
    timing.call +=
        fmt::format(" as {} over {}, split by {}",
                    join(variant.inputs, ", ", [](const Placements& each) { return to_string(each); }),
                    name_of(setup_.comm), name_of(setup_.options.split));
  }
  for (const std::optional<Shape>& shape : workload.shapes)
    timing.elements = std::max(timing.elements, shape ? numel(*shape) : 0);
  return timing;
}

void TimedCall::refuse(const std::string& kernel, const Result& why) {
  if (refused_.insert(kernel).second) run_.failures.push_back(why);
}

void TimedCall::open() {
  const Machine machine = measure_machine(setup_.timer);
  if (!machine.instruction_set.empty()) run_.build += ", " + machine.instruction_set;
  run_.copy_rate = machine.copy_rate;
}

void TimedCall::verify(const Variant& variant, Trial& trial) const {
  trial.job = {};
  trial.verified = {};
  if (const std::string call = call_text(variant.workload); call != trial.call) {
    trial = {};
    trial.c = case_of(variant.workload, setup_.options.seed);
    try {
      trial.dense = dense_outputs(trial.c);
    } catch (const OpError& error) {
      trial.verified.outcome = {Status::skipped, error.what()};
      return;
    }
    trial.call = call;
  }
  trial.c.label = variant.workload.name + "/" + variant.name;
  variant.place(trial.c, setup_.options.split);
  if (!is_fixed(trial.c)) trial.c = with_values(trial.c, setup_.options.seed);
  if (auto problem = unsplittable(trial.c, trial.dense)) {
    trial.verified.outcome = {Status::skipped, *problem};
    return;
  }
  trial.job = job_of(trial.c, trial.dense);
  trial.job.kernel = kernel_of(variant);
  // A fault of the second call is then one that a replay shows.
  trial.job.runs = 2;
  const auto began = std::chrono::steady_clock::now();
  trial.verified = setup_.harness.run_job(trial.job, trial.c, trial.dense);
  trial.seconds_to_verify = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  // Such a kernel could not be timed, whether or not it would end.
  if (trial.verified.fault == FaultKind::stuck) trial.verified.outcome.status = Status::hang;
}

Measured TimedCall::measure_trial(Implementation implementation, double seconds) {
  // A timing takes its seconds, or else about a dozen calls. This leaves ample room for a busy machine.
  const double limit = kLeastSecondsForATiming + 5 * seconds + 50 * trial_.seconds_to_verify;
  return time_in(setup_.timer, trial_.job, implementation, seconds,
                 static_cast<unsigned>(std::min(limit, 1e9)));
}

KernelRun TimedCall::judge(const Measured& measured) const {
  const FaultKind kind = measured.fault.kind;
  const std::string& message = measured.fault.message;
  if (kind <= FaultKind::killed || kind == FaultKind::cut_off) throw std::runtime_error(message);
  if (measured.fault) {
    const Status status = kind == FaultKind::stuck ? Status::hang : status_of(kind);
    return {.outcome = {status == Status::skipped ? Status::crash : status, message},
            .printed = measured.reply.printed};
  }
  KernelRun run;
  run.outputs = outputs_of(trial_.job, measured.reply);
  if (run.outputs != trial_.verified.outputs)
    run.outcome = accept_outputs(trial_.c, trial_.dense, run.outputs);
  return run;
}

/// It halves the input for as long as the kernel still fails.
void TimedCall::refute(const Variant& variant, KernelRun failure, bool shrinks) {
  Case failing = std::move(trial_.c);
  trial_ = {};
  for (Variant smaller = variant; shrinks;) {
    const std::optional<Workload> half = scaled(smaller.workload, 0.5);
    if (!half || half->shapes == smaller.workload.shapes) break;
    smaller.workload = *half;
    if (!setup_.kernels.source.empty() && !applies(rule_of(setup_.kernels), smaller, setup_.options.split))
      break;
    Trial trial;
    verify(smaller, trial);
    if (!trial.verified.outcome.failed()) break;
    failing = std::move(trial.c);
    failure = std::move(trial.verified);
  }
  const std::string kernel = kernel_of(variant);
  Result result = labelled({}, setup_.harness, *failing.op, to_string(failing));
  result.file = kernel.empty() ? setup_.kernels.source : kernel;
  result.line = 1;
  result.checks = 1;
  result.label = failing.label;
  refute_with(result, std::move(failing), failure);
  save_counterexample(result, setup_.options.save_in);
  if (result.counterexample) {
    result.counterexample->replay = replay_command(setup_.kernels, kernel, 0);
    for (std::optional<Operand>& input : result.counterexample->shrunk.inputs) {
      if (input && numel(input->type.shape) > kMostValuesKept)
        input = Operand{input->type, input->placements};
    }
  }
  refuse(kernel, result);
}

void TimedCall::record(Timing timing, const Measured& measured) {
  timing.samples = measured.samples.seconds;
  timing.iterations = measured.samples.iterations;
  timing.scratch_bytes = measured.scratch_bytes;
  for (const RankReply& rank : measured.reply.ranks) {
    for (const Traffic& traffic : rank.traffic) timing.bytes_communicated += traffic.bytes;
  }
  if (run_.host.empty()) run_.host = measured.samples.host;
  run_.timings.push_back(std::move(timing));
}

void TimedCall::time_baseline(Timing timing, const char* name, Implementation implementation) {
  timing = baseline_of(std::move(timing), name);
  const Measured measured = measure_trial(implementation, setup_.seconds);
  const Outcome outcome = judge(measured).outcome;
  if (outcome.failed()) timing.error = outcome.message;
  record(std::move(timing), outcome.failed() ? Measured{} : measured);
}

void TimedCall::time_torch(Timing timing, const Variant& variant) {
  timing = baseline_of(std::move(timing), kTorch);
  Measured measured;
  try {
    setup_.torch->prepare(trial_.job, timing.op, variant.workload.kernel.ends_with("_deterministic"));
    measured.samples = measure([&](int64_t count) { return setup_.torch->time(count); }, setup_.seconds);
  } catch (const TorchProcess::Refusal& refusal) {
    timing.error = refusal.what();
  }
  record(std::move(timing), measured);
}

void TimedCall::time(const Variant& variant) {
  Timing timing = timing_of(variant);
  const std::string kernel = kernel_of(variant);
  kernel_of_workload_[timing.workload] = kernel;
  if (refused_.contains(kernel)) return record(timing, {});
  verify(variant, trial_);
  if (const Outcome& outcome = trial_.verified.outcome; outcome.status == Status::skipped) {
    const bool declined = trial_.verified.fault == FaultKind::declined;
    return setup_.note(fmt::format("{} is left out: {}{}", printable(timing.name),
                                   declined ? "the kernel does not take the dtype of " : "",
                                   outcome.message));
  }
  if (trial_.verified.outcome.failed()) {
    refute(variant, trial_.verified, /*shrinks=*/trial_.verified.fault != FaultKind::stuck);
    return record(timing, {});
  }
  count_bytes(trial_.job, *variant.workload.op, timing);

  Measured measured = measure_trial(Implementation::kernel, setup_.seconds);
  const Timing* before =
      outcome_.base ? outcome_.base->find(timing.workload, timing.variant, timing.implementation) : nullptr;
  // A busy moment on the machine looks like a regression, but does not last.
  for (int again = 0; again < 2 && before != nullptr && !measured.fault; ++again) {
    Timing so_far = timing;
    so_far.samples = measured.samples.seconds;
    if (change_between(*before, so_far) != Change::slower) break;
    const int64_t iterations = measured.samples.iterations;
    measured = measure_trial(Implementation::kernel, 3 * setup_.seconds);
    measured.samples.iterations += iterations;
    measured.samples.seconds.insert(measured.samples.seconds.begin(), so_far.samples.begin(),
                                    so_far.samples.end());
  }
  if (KernelRun last = judge(measured); last.outcome.failed()) {
    last.hints = {{"this is after many calls on the same inputs, and the first two were right"}};
    refute(variant, std::move(last), /*shrinks=*/false);
    return record(timing, {});
  }
  record(timing, measured);
  measured = {};

  if (setup_.torch != nullptr && variant.ranks == 1) time_torch(timing, variant);
  trial_.job.kernel = variant.workload.kernel;
  if (setup_.kernels.backend == Backend::cuda && variant.ranks == 1 &&
      suits_cub(variant.workload, trial_.job))
    time_baseline(timing, kCub, Implementation::cub);
  if (variant.can_gather_first()) time_baseline(timing, kGatherFirst, Implementation::gather_first);
}

void TimedCall::close() {
  for (Timing& timing : run_.timings) {
    // Gathering first ran the same kernel.
    const bool ran_kernel = !timing.is_baseline() || timing.implementation == kGatherFirst;
    if (!ran_kernel || !refused_.contains(kernel_of_workload_.at(timing.workload))) continue;
    timing.samples.clear();
    timing.error = kFailsVerification;
    if (timing.is_baseline()) continue;
    timing.iterations = timing.bytes_communicated = 0;
    timing.scratch_bytes = -1;
  }
}

}  // namespace spmdcheck::detail
