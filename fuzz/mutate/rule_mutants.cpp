#include <set>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/mutate/mutate.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;

class RuleMutator {
 public:
  explicit RuleMutator(const Rule& rule) : rule_(rule), seen_{identity_of(rule)}, patterns_(rule.inputs) {
    patterns_.insert(patterns_.end(), rule.outputs.begin(), rule.outputs.end());
  }

  std::vector<RuleMutant> all() {
    if (rule_.guard) {
      if (rule_.guard->kind != Kind::conjunction)
        offer(Alteration::dropped_clause, with_guard(rule_, std::nullopt));
      drop_clauses(*rule_.guard, true);
      for_each_node(*rule_.guard, [&](const Expr& expr) { shift_in_guard(expr); });
    }
    for (size_t at = 0; at < patterns_.size(); ++at) {
      change_placement(at);
      shift_placement(at);
    }
    return std::move(mutants_);
  }

 private:
  void offer(Alteration change, const Rule& rule) {
    if (seen_.insert(identity_of(rule)).second)
      mutants_.push_back({{"", rule_.line, change, rule_.text, rule.text}, rule});
  }

  void offer_edit(Alteration change, const Expr& node, const Expr& replacement) {
    if (rule_.guard) offer(change, with_guard(rule_, replaced(*rule_.guard, node, replacement)));
  }

  /// Only those whose loss lets in more calls: a rule that lets in fewer is right if this one is.
  void drop_clauses(const Expr& expr, bool truth) {
    if (expr.kind == Kind::negation) drop_clauses(expr.args[0], !truth);
    if (expr.kind != Kind::conjunction && expr.kind != Kind::disjunction) return;
    for (size_t i = 0; i < expr.args.size(); ++i) {
      std::vector<Expr> others = expr.args;
      others.erase(others.begin() + static_cast<ptrdiff_t>(i));
      const Expr rest = joined(expr.kind, others);
      if (truth == (expr.kind == Kind::conjunction))
        offer_edit(Alteration::dropped_clause, expr, expr.in_parentheses ? parenthesised(rest) : rest);
      drop_clauses(expr.args[i], truth);
    }
  }

  void shift_in_guard(const Expr& expr) {
    if (std::ranges::count(std::array{Kind::d, Kind::e, Kind::b, Kind::dim, Kind::new_dim}, expr.kind) == 0)
      return;
    for (const int by : {1, -1}) offer_edit(Alteration::shifted_dim, expr, parenthesised(shifted(expr, by)));
  }

  void offer_placement(Alteration change, size_t at, const Pattern& pattern) {
    std::vector<Pattern> patterns = patterns_;
    patterns[at] = pattern;
    offer(change, make_rule(*rule_.op, std::move(patterns), rule_.guard));
  }

  /// To each other kind, as the rule's other placements have it; a Partial to every other reduction; and a
  /// strided shard to a plain one.
  void change_placement(size_t at) {
    const auto offer_like = [&](bool (Placement::*is)() const, Placement otherwise) {
      const auto like = std::ranges::find_if(patterns_, is, &Pattern::placement);
      offer_placement(Alteration::changed_placement, at,
                      like != patterns_.end() ? *like : Pattern{otherwise});
    };
    const Placement own = patterns_[at].placement;
    offer_placement(Alteration::changed_placement, at, {});
    if (own.is_strided())
      offer_placement(Alteration::changed_placement, at, {Placement::shard(own.dim()), patterns_[at].dim});
    if (!own.is_shard()) offer_like(&Placement::is_shard, Placement::shard(0));
    if (!own.is_partial()) return offer_like(&Placement::is_partial, Placement::partial());
    for (const Reduction reduction : kReductions)
      offer_placement(Alteration::changed_placement, at, {Placement::partial(reduction)});
  }

  void shift_placement(size_t at) {
    const Pattern& pattern = patterns_[at];
    if (!pattern.placement.is_shard()) return;
    for (const int by : {1, -1}) {
      offer_placement(
          Alteration::shifted_dim, at,
          pattern.dim
              ? shard_along(shifted(*pattern.dim, by), pattern)
              : Pattern{pattern.placement.with_dim(pattern.placement.dim() + by), {}, pattern.amount});
    }
  }

  const Rule& rule_;
  std::set<std::string> seen_;
  std::vector<Pattern> patterns_;
  std::vector<RuleMutant> mutants_;
};

}  // namespace

std::vector<RuleMutant> mutants_of(const Rule& rule) { return RuleMutator(rule).all(); }

}  // namespace spmdcheck::detail
