#include "spmdcheck/props/case.h"

#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck {
namespace {

void require_case(const Case& c) {
  detail::require_well_formed(c);
  if (!is_fixed(c)) throw std::invalid_argument("a case needs all its values; with_values() draws them");
}

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::array kNames = {"passed",
                                 "wrong_values",
                                 "wrong_shape",
                                 "rank_error",
                                 "skipped",
                                 "data_race",
                                 "bad_access",
                                 "uninitialised_read",
                                 "unwritten_output",
                                 "divergent_barrier",
                                 "hang",
                                 "mismatched_collective",
                                 "bad_call",
                                 "crash",
                                 "nondeterministic",
                                 "refused_launch"};
  return kNames[static_cast<size_t>(status)];
}

Case with_values(const Claim& claim, uint64_t seed) {
  detail::require_well_formed(claim);
  if (rank_count(claim.mesh) > kMaxRanks)
    throw std::invalid_argument("the mesh is too large to run a case on");
  return detail::ValueGenerator(claim).fill(seed, detail::Emphasis::ordinary);
}

Outputs dense_outputs(const Case& c) {
  InlineVector<const Tensor*, kMaxInputs> inputs;
  for (const auto& input : c.inputs) inputs.push_back(input && input->values ? &*input->values : nullptr);
  const OpCall call({inputs.begin(), inputs.end()}, c.attrs);
  if (c.op->check_whole) c.op->check_whole(call);
  return run_op(*c.op, call);
}

Outcome run_case(const Case& c) {
  require_case(c);
  return detail::judge_case(c, /*generated=*/false);
}

std::string explain(const Case& c) {
  require_case(c);
  return detail::case_table(c, "", -1);
}

}  // namespace spmdcheck
