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

  std::vector<Mutant> all() {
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
      mutants_.push_back({"", rule_.line, change, rule_.text, rule.text});
  }

  /// A guard is edited where it is written, so that the rest of it reads as it did.
  void offer_edit(Alteration change, size_t begin, size_t end, const std::string& with) {
    if (!rule_.guard) return;
    std::vector<Problem> ignored;
    const std::string text = rule_.guard->text().replace(begin - rule_.guard->begin, end - begin, with);
    if (const std::optional<Expr> guard = parse_expr(*rule_.op, text, ignored))
      offer(change, with_guard(rule_, guard));
  }

  /// Only those whose loss lets in more calls: a rule that lets in fewer is right if this one is.
  void drop_clauses(const Expr& expr, bool truth) {
    if (expr.kind == Kind::negation) drop_clauses(expr.args[0], !truth);
    if (expr.kind != Kind::conjunction && expr.kind != Kind::disjunction) return;
    for (size_t i = 0; i < expr.args.size(); ++i) {
      const Expr& arg = expr.args[i];
      if (truth == (expr.kind == Kind::conjunction))
        offer_edit(Alteration::dropped_clause, i == 0 ? arg.begin : expr.args[i - 1].end,
                   i == 0 ? expr.args[1].begin : arg.end, "");
      drop_clauses(arg, truth);
    }
  }

  void shift_in_guard(const Expr& expr) {
    if (expr.kind != Kind::d && expr.kind != Kind::e && expr.kind != Kind::dim && expr.kind != Kind::new_dim)
      return;
    for (const char* by : {" + 1)", " - 1)"})
      offer_edit(Alteration::shifted_dim, expr.begin, expr.end, "(" + expr.text() + by);
  }

  void offer_placement(Alteration change, size_t at, const Pattern& pattern) {
    std::vector<Pattern> patterns = patterns_;
    patterns[at] = pattern;
    offer(change, make_rule(*rule_.op, std::move(patterns), rule_.guard));
  }

  /// To each other kind, as the rule's other placements have it; and a Partial to every other reduction.
  void change_placement(size_t at) {
    const auto offer_like = [&](bool (Placement::*is)() const, Placement otherwise) {
      const auto like = std::ranges::find_if(patterns_, is, &Pattern::placement);
      offer_placement(Alteration::changed_placement, at,
                      like != patterns_.end() ? *like : Pattern{otherwise});
    };
    const Placement own = patterns_[at].placement;
    offer_placement(Alteration::changed_placement, at, {});
    if (!own.is_shard()) offer_like(&Placement::is_shard, Placement::shard(0));
    if (!own.is_partial()) return offer_like(&Placement::is_partial, Placement::partial());
    for (const Reduction reduction : kReductions)
      offer_placement(Alteration::changed_placement, at, {Placement::partial(reduction)});
  }

  void shift_placement(size_t at) {
    const Pattern& pattern = patterns_[at];
    if (!pattern.placement.is_shard()) return;
    for (const int by : {1, -1}) {
      std::vector<Problem> ignored;
      const std::string text = pattern.dim ? pattern.dim->text() + (by > 0 ? " + 1" : " - 1")
                                           : std::to_string(pattern.placement.dim() + by);
      if (const std::optional<Expr> dim = parse_expr(*rule_.op, text, ignored))
        offer_placement(Alteration::shifted_dim, at, shard_along(*dim));
    }
  }

  const Rule& rule_;
  std::set<std::string> seen_;
  std::vector<Pattern> patterns_;
  std::vector<Mutant> mutants_;
};

}  // namespace

std::vector<Mutant> mutants_of(const Rule& rule) { return RuleMutator(rule).all(); }

}  // namespace spmdcheck::detail
