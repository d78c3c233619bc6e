#include <set>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/mutate/mutation.h"
#include "spmdcheck/rules/syntax/rule_text.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;

class RuleMutator {
 public:
  explicit RuleMutator(const Rule& rule) : rule_(rule), parts_(cut_at_guard(rule)), seen_{identity_of(rule)} {
    for (const std::vector<Pattern>* patterns : {&rule.inputs, &rule.outputs}) {
      for (const Pattern& pattern : *patterns) {
        patterns_.push_back(&pattern);
        placements_.push_back(pattern.dim ? "S(" + std::string(rule.text_of(*pattern.dim)) + ")"
                                          : to_string(pattern.placement));
      }
    }
  }

  std::vector<Mutant> all() {
    if (rule_.guard) {
      if (rule_.guard->kind != Kind::conjunction) offer(Alteration::dropped_clause, parts_.placements);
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
  void offer(Alteration change, const std::string& text) {
    std::vector<Problem> problems;
    const std::optional<Rule> rule = parse_rule(text, problems);
    if (rule && seen_.insert(identity_of(*rule)).second)
      mutants_.push_back({"", rule_.line, change, rule_.text, text});
  }

  std::string replaced(size_t begin, size_t end, const std::string& with) const {
    return std::string(rule_.text).replace(begin - rule_.indent, end - begin, with);
  }

  /// Only those whose loss lets in more calls: a rule that lets in fewer is right if this one is.
  void drop_clauses(const Expr& expr, bool truth) {
    if (expr.kind == Kind::negation) drop_clauses(expr.args[0], !truth);
    if (expr.kind != Kind::conjunction && expr.kind != Kind::disjunction) return;
    for (size_t i = 0; i < expr.args.size(); ++i) {
      const Expr& arg = expr.args[i];
      if (truth == (expr.kind == Kind::conjunction))
        offer(Alteration::dropped_clause, i == 0 ? replaced(arg.begin, expr.args[1].begin, "")
                                                 : replaced(expr.args[i - 1].end, arg.end, ""));
      drop_clauses(arg, truth);
    }
  }

  void shift_in_guard(const Expr& expr) {
    if (expr.kind != Kind::d && expr.kind != Kind::e && expr.kind != Kind::dim && expr.kind != Kind::new_dim)
      return;
    for (const char* by : {" + 1)", " - 1)"})
      offer(Alteration::shifted_dim,
            replaced(expr.begin, expr.end, "(" + std::string(rule_.text_of(expr)) + by));
  }

  void offer_placement(Alteration change, size_t at, const std::string& placement) {
    std::vector<std::string> placements = placements_;
    placements[at] = placement;
    offer(change, to_string(RuleParts{placements_text(*rule_.op, placements), parts_.guard}));
  }

  /// To each other kind, as the rule's other placements have it; and a Partial to every other reduction.
  void change_placement(size_t at) {
    const auto like = [&](bool (Placement::*is)() const, const char* otherwise) {
      for (size_t other = 0; other < patterns_.size(); ++other) {
        if ((patterns_[other]->placement.*is)()) return placements_[other];
      }
      return std::string(otherwise);
    };
    const Placement own = patterns_[at]->placement;
    offer_placement(Alteration::changed_placement, at, "R");
    if (!own.is_shard())
      offer_placement(Alteration::changed_placement, at, like(&Placement::is_shard, "S(0)"));
    if (!own.is_partial())
      return offer_placement(Alteration::changed_placement, at, like(&Placement::is_partial, "P(sum)"));
    for (const Reduction reduction : kReductions)
      offer_placement(Alteration::changed_placement, at, to_string(Placement::partial(reduction)));
  }

  void shift_placement(size_t at) {
    const Pattern& pattern = *patterns_[at];
    if (!pattern.placement.is_shard()) return;
    for (const int by : {1, -1}) {
      const std::string dim = pattern.dim
                                  ? std::string(rule_.text_of(*pattern.dim)) + (by > 0 ? " + 1" : " - 1")
                                  : std::to_string(pattern.placement.dim() + by);
      offer_placement(Alteration::shifted_dim, at, "S(" + dim + ")");
    }
  }

  const Rule& rule_;
  RuleParts parts_;
  std::set<std::string> seen_;
  std::vector<const Pattern*> patterns_;
  std::vector<std::string> placements_;
  std::vector<Mutant> mutants_;
};

}  // namespace

std::vector<Mutant> mutants_of(const Rule& rule) { return RuleMutator(rule).all(); }

}  // namespace spmdcheck::detail
