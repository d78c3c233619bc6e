#include <bit>

#include "spmdcheck/props/detail/execution.h"
#include "spmdcheck/props/detail/filler.h"
#include "spmdcheck/props/detail/footprint.h"
#include "spmdcheck/props/detail/infer/fix.h"
#include "spmdcheck/props/detail/judge_claims.h"
#include "spmdcheck/props/detail/validation.h"

namespace spmdcheck::detail {
namespace {

/// In elements checked.
constexpr int64_t kBudget = 3'000'000;
constexpr int kScreeningCases = 12;

class ClaimFixer {
 public:
  ClaimFixer(Claim claim, const Options& options)
      : claim_(std::move(claim)), options_{.seed = options.seed, .jobs = options.jobs} {
    const Outputs dense = accepted_outputs(claim_, options.seed);
    for (size_t o = 0; o < dense.size(); ++o)
      slots_.push_back({&claim_.outputs[o], {dense[o].shape()}, false});
    for (std::optional<Operand>& input : claim_.inputs) {
      if (!input) continue;
      input = Operand{input->type, input->placements};
      slots_.push_back({&input->placements, input->type, true});
    }
  }

  std::string run() {
    for (const int changes : {1, 2}) {
      for (int axis = claim_.mesh.size() - 1; axis >= 0; --axis) {
        if (change(axis, 0, changes)) return to_string(claim_);
      }
    }
    // Replicating along as few axes as will do.
    const int axes = claim_.mesh.size();
    for (int count = 1; count <= axes; ++count) {
      for (unsigned set = 1; set < 1U << axes; ++set) {
        if (std::popcount(set) == count && replicate(set)) return to_string(claim_);
      }
    }
    return "";
  }

 private:
  struct Slot {
    Placements* placements;
    TensorType type;
    bool is_input;
  };

  /// Tries other placements for `changes` of the slots from `first` on, and keeps those that hold.
  bool change(int axis, size_t first, int changes) {
    if (changes == 0) return holds();
    for (size_t i = first; i < slots_.size(); ++i) {
      const Slot& slot = slots_[i];
      std::vector<Placement> options = {Placement::replicate()};
      for (int dim = 0; dim < slot.type.shape.size(); ++dim) options.push_back(Placement::shard(dim));
      for (const Reduction reduction : kReductions) {
        if (!slot.is_input ||
            ((*slot.placements)[axis].is_partial() && can_be_partial(slot.type.dtype, reduction)))
          options.push_back(Placement::partial(reduction));
      }
      Placement& placement = (*slot.placements)[axis];
      const Placement original = placement;
      for (const Placement option : options) {
        placement = option;
        if (option != original && budget_ > footprint(claim_) && change(axis, i + 1, changes - 1))
          return true;
      }
      placement = original;
    }
    return false;
  }

  bool replicate(unsigned axes) {
    std::vector<Placements> originals;
    for (const Slot& slot : slots_) {
      originals.push_back(*slot.placements);
      for (int axis = 0; axis < claim_.mesh.size(); ++axis) {
        if ((axes >> axis & 1) != 0) (*slot.placements)[axis] = Placement::replicate();
      }
    }
    if (holds()) return true;
    for (size_t i = 0; i < slots_.size(); ++i) *slots_[i].placements = originals[i];
    return false;
  }

  bool holds() {
    const int64_t elements = footprint(claim_);
    const auto misfits = [&](const Slot& slot) {
      return layout_problem(slot.type.shape, claim_.layout(*slot.placements)).has_value();
    };
    if (std::any_of(slots_.begin(), slots_.end(), misfits) || peak_bytes(elements) > usable_bytes())
      return false;
    // Most fail at once, and need no counterexample.
    Filler filler(claim_);
    for (int i = 0; i < (elements < kBudget / kScreeningCases ? kScreeningCases : 1); ++i) {
      budget_ -= elements + 100;
      if (try_case(filler.fill(derive_seed(options_.seed, i)), /*generated=*/true).failed()) return false;
    }
    Pace pace(options_, 1);
    return judge_claims({{claim_, 1}}, options_, pace).front().verdict == Verdict::holds;
  }

  Claim claim_;
  Options options_;
  /// The outputs come first, since changing one moves no data.
  std::vector<Slot> slots_;
  int64_t budget_ = kBudget;
};

}  // namespace

std::string fix_for(const Claim& claim, const Options& options) { return ClaimFixer(claim, options).run(); }

}  // namespace spmdcheck::detail
