// Cases with a tensor of over 2^31 elements, which the emulator runs without storing it.
#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kLeastSampled = int64_t{1} << 31;
constexpr int64_t kMostSampled = int64_t{1} << 33;
constexpr int64_t kSampledSteps = 3'000'000;
constexpr int64_t kPatternBytes = 64;

/// Their products are just past 2^31 and 2^32, so that the last row starts beyond them.
const std::vector<std::vector<int64_t>>& sampled_sizes() {
  static const std::vector<std::vector<int64_t>> kSizes = {{132'096, 16'384},     {263'168, 16'384},
                                                           {1'047'552, 2'560},    {1'047'552, 4'608},
                                                           {2'560, 1'024, 1'024}, {4'608, 1'024, 1'024}};
  return kSizes;
}

/// An index is as large as it may be, and all else is 1.
Bytes pattern_for(const Claim& claim, const InputSpec& spec, DType dtype) {
  double value = 1;
  if (const std::optional<Operand>& into =
          is_index(spec.domain) ? claim.inputs[input_position(*claim.op, spec.into)] : std::nullopt) {
    const Shape& shape = into->type.shape;
    const auto* named = std::get_if<int64_t>(claim.attrs.find("dim"));
    const int dim = spec.domain == Domain::class_index
                        ? (shape.size() > 1 ? 1 : 0)
                        : wrap_dim(named != nullptr ? *named : 0, shape.size());
    value = static_cast<double>(size_along(shape, dim) - 1);
  }
  Tensor pattern({kPatternBytes / byte_size(dtype)}, dtype);
  for (int64_t i = 0; i < pattern.numel(); ++i) pattern.set(i, value);
  return encode(pattern);
}

/// Nothing if the op rejects the claim, or needs its values to give its outputs' shapes.
std::optional<Job> sampled_job(const Claim& claim) {
  if (!claim.op->types || rank_count(claim.mesh) > 1) return std::nullopt;
  InlineVector<const TensorType*, kMaxInputs> types;
  for (const std::optional<Operand>& input : claim.inputs) types.push_back(input ? &input->type : nullptr);
  Job job;
  try {
    job = outline_job(claim, claim.op->types({{types.begin(), types.end()}, claim.attrs}));
    for (size_t i = 0; i < job.inputs.size(); ++i) {
      JobTensor& input = job.inputs[i];
      if (input.present) input.pieces = {pattern_for(claim, claim.op->inputs[i], input.dtype)};
    }
  } catch (const OpError&) {
    return std::nullopt;
  }
  for (const std::vector<JobTensor>* tensors : {&job.inputs, &job.outputs}) {
    for (const JobTensor& tensor : *tensors) {
      double count = 1;
      for (const int64_t size : tensor.shape) count *= static_cast<double>(size);
      if (count == 0 || count > kMostSampled) return std::nullopt;
    }
  }
  job.most_steps = kSampledSteps;
  job.emulation = {.checks_order = false, .is_sampled = true};
  return job;
}

/// No real tensor has billions of rows with an element or two in each, and few kernels could count them.
bool has_long_rows(const Claim& claim) {
  const std::optional<Operand>& first = claim.inputs[0];
  if (!first || numel(first->type.shape) <= kLeastSampled) return true;
  const Shape& shape = first->type.shape;
  const auto* dim = std::get_if<int64_t>(claim.attrs.find("dim"));
  // A dim at which one is to be inserted may be past the last.
  const int64_t own = dim != nullptr ? std::clamp<int64_t>(*dim, -shape.size(), shape.size() - 1) : -1;
  return shape[wrap_dim(own, shape.size())] >= 1024;
}

}  // namespace

std::optional<Claim> draw_sampled(const GuardSampler& sampler, CaseStructure structure, int number,
                                  Rng& rng) {
  const Tape drawn = std::move(structure.tape);
  Space space = sampler.space();
  space.most_footprint = INT64_MAX;
  const std::vector<int64_t>& sizes = sampled_sizes()[number % sampled_sizes().size()];
  std::vector<size_t> positions = sizes_on(drawn);
  if (positions.size() < sizes.size()) return std::nullopt;
  for (size_t i = 1; i < positions.size(); ++i)
    std::swap(positions[i], positions[rng.below(static_cast<int64_t>(i) + 1)]);
  for (const bool is_smallest : {true, false}) {
    Tape tape = drawn;
    for (Step& step : tape) {
      if (is_extent(step.choice))
        step.value = is_smallest ? step.choice.simplest : std::max(step.value, step.choice.simplest);
    }
    for (size_t i = 0; i < sizes.size(); ++i) tape[positions[i]].value = sizes[i];
    CaseStructure larger;
    replay_structure(space, tape, nullptr, kAnyWay, larger);
    if (!larger.applies()) continue;
    Claim claim = to_claim(space, larger);
    claim.refutes_kernel = claim.is_sampled = true;
    claim.label = "a kernel's fault, under " + space.own().text;
    if (const std::optional<Job> job = sampled_job(claim);
        job && elements_of(*job) > kLeastSampled && has_long_rows(claim))
      return claim;
  }
  return std::nullopt;
}

KernelRun KernelHarness::run_sampled(const std::string& kernel, const Claim& claim) const {
  std::optional<Job> job = is_emulator() ? sampled_job(claim) : std::nullopt;
  if (!job)
    return {{Status::skipped, "only the emulator runs a case too large to store, and only on one rank"}};
  job->kernel = kernel;
  const Reply reply = executor_->run(*job);
  const Fault& fault = reply.ranks[0].report.fault;
  // An assertion, an exception or an error that the code asks for is a refusal of such sizes.
  if (fault.kind != FaultKind::bad_access && fault.kind != FaultKind::unwritten_output &&
      fault.kind != FaultKind::refused_launch)
    return {.outcome = {fault ? Status::skipped : Status::passed, fault.message},
            .fault = fault.kind,
            .steps = reply.ranks[0].report.steps};
  return {.outcome = {status_of(fault.kind), fault.message},
          .fault = fault.kind,
          .hints = {
              {fmt::format("a tensor has {} elements, and only a few blocks of each launch were run; if the "
                           "kernel is not meant for that many, limit `numel` in its guard",
                           elements_of(*job))}}};
}

}  // namespace spmdcheck::detail
