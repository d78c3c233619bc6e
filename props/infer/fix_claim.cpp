#include <bit>

#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

/// In elements checked.
constexpr int64_t kBudget = 3'000'000;
constexpr int kScreeningCases = 12;

class ClaimFixer {
 public:
  ClaimFixer(Claim claim, const Options& options)
      : given_(claim),
        claim_(without_values(std::move(claim))),
        options_{.seed = options.seed, .jobs = options.jobs} {
    for (const TensorType& output : output_types(given_))
      slots_.push_back({&claim_.outputs[slots_.size()], {output.shape}, false});
    for (std::optional<Operand>& input : claim_.inputs) {
      if (input) slots_.push_back({&input->placements, input->type, true});
    }
  }

  std::optional<Claim> run() {
    for (const int changes : {1, 2}) {
      for (int axis = claim_.mesh.size() - 1; axis >= 0; --axis) {
        if (change(axis, 0, changes)) return claim_;
      }
    }
    // Replicating along as few axes as will do.
    const int axes = claim_.mesh.size();
    for (int count = 1; count <= axes; ++count) {
      for (unsigned set = 1; set < 1U << axes; ++set) {
        if (std::popcount(set) == count && replicate(set)) return claim_;
      }
    }
    return std::nullopt;
  }

 private:
  struct Slot {
    Placements* placements;
    TensorType type;
    bool is_input;
  };

  /// The usual ones; those that are like another slot's; and for an output, what flattening may leave.
  std::vector<Placement> options_for(const Slot& slot, int axis) const {
    const int ndim = slot.type.shape.size();
    std::vector<Placement> options = placements_of(ndim);
    const auto add = [&](Placement like) {
      for (int dim = 0; dim < (like.is_shard() ? ndim : 1); ++dim) {
        const Placement option = like.is_shard() ? like.with_dim(dim) : like;
        if (std::ranges::count(options, option) == 0) options.push_back(option);
      }
    };
    for (const Slot& other : slots_) add((*other.placements)[axis]);
    const auto is_shape = [](const AttrSpec& attr) { return attr.kind == AttrKind::output_shape; };
    if (slot.is_input || std::ranges::none_of(claim_.op->attrs, is_shape)) return options;
    for (const int64_t factor : factors_for(given_)) add(Placement::strided(0, static_cast<int>(factor)));
    return options;
  }

  /// Tries other placements for `changes` of the slots from `first` on, and keeps those that hold.
  bool change(int axis, size_t first, int changes) {
    if (changes == 0) return holds();
    for (size_t i = first; i < slots_.size(); ++i) {
      const Slot& slot = slots_[i];
      Placement& placement = (*slot.placements)[axis];
      const Placement original = placement;
      for (const Placement option : options_for(slot, axis)) {
        // An input is given terms only if it has some, and those of a norm only if it is one.
        const bool may_have =
            original.is_partial() && option.fits(slot.type.dtype) && option.is_norm() <= original.is_norm();
        if (slot.is_input && option.is_partial() && !may_have) continue;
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

  /// Whether an output is left Partial along an axis on which every rank has all of the inputs. R says more.
  bool has_needless_terms() const {
    for (int axis = 0; axis < claim_.mesh.size(); ++axis) {
      const auto is_whole = [&](const Slot& slot) {
        return !slot.is_input || (*slot.placements)[axis].is_replicate();
      };
      const auto has_terms = [&](const Slot& slot) { return (*slot.placements)[axis].is_partial(); };
      if (std::ranges::all_of(slots_, is_whole) && std::ranges::any_of(slots_, has_terms)) return true;
    }
    return false;
  }

  bool holds() {
    if (has_needless_terms()) return false;
    const int64_t elements = footprint(claim_);
    const auto misfits = [&](const Slot& slot) {
      return layout_problem(slot.type.shape, claim_.layout(*slot.placements)).has_value();
    };
    if (std::ranges::any_of(slots_, misfits) || peak_bytes(elements) > usable_bytes()) return false;
    // Most fail at once, and need no counterexample.
    ValueGenerator generator(claim_);
    for (int i = 0; i < (elements < kBudget / kScreeningCases ? kScreeningCases : 1); ++i) {
      budget_ -= elements + 100;
      if (run_claim(generator, seed_at(i, derive_seed(options_.seed, i))).failed()) return false;
    }
    if (const Case& c = generator.fill(options_.seed, Emphasis::units);
        try_case(c, /*generated=*/true).status == Status::passed && overflow_of_ordinary_terms(c)) {
      return false;
    }
    return claim_holds(with_given_values(), options_) && (!has_values() || claim_holds(claim_, options_));
  }

  bool has_values() const {
    return std::ranges::any_of(given_.inputs, [](const auto& input) { return input && input->values; });
  }

  /// The placements being tried, on the claim's own values; and on its terms, where an input is placed as it
  /// was.
  Claim with_given_values() const {
    Claim claim = claim_;
    for (size_t i = 0; i < claim.inputs.size(); ++i) {
      std::optional<Operand>& input = claim.inputs[i];
      const std::optional<Operand>& given = given_.inputs[i];
      if (!input || !given) continue;
      input->values = given->values;
      if (input->placements == given->placements) input->pieces = given->pieces;
    }
    return claim;
  }

  Claim given_;
  Claim claim_;
  Options options_;
  /// The outputs come first, since changing one moves no data.
  std::vector<Slot> slots_;
  int64_t budget_ = kBudget;
};

}  // namespace

std::optional<Claim> fixed_claim(const Claim& claim, const Options& options) {
  return ClaimFixer(claim, options).run();
}

}  // namespace spmdcheck::detail
