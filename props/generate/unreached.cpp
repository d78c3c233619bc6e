#include <fmt/core.h>

#include <set>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;

/// Tries parts of a rule's guard on their own, with every placement R.
class Diagnosis {
 public:
  explicit Diagnosis(const Space& space) : space_(space), open_(space.own()) {
    open_.guard.reset();
    open_.single_dim.reset();
    for (Pattern& pattern : open_.inputs) pattern = {};
    for (Pattern& pattern : open_.outputs) pattern = {};
  }

  /// Why `test` is true in no call to the op; empty if it is in some.
  std::string why_never(const Expr& test) const {
    constexpr size_t kMostClauses = 12;
    if (is_reached(test)) return "";
    if (test.kind == Kind::disjunction) return why_never(test.args[0]);
    if (test.kind != Kind::conjunction) return limits_on(test);
    for (size_t i = 0; i < std::min(test.args.size(), kMostClauses); ++i) {
      if (const std::string why = why_never(test.args[i]); !why.empty())
        return fmt::format("{} is never true, since {}", test.args[i].text(), why);
    }
    return "its clauses are never all true at once" + size_limit(test, ", where ");
  }

  /// Nothing unless `test` reads a size.
  static std::string size_limit(const Expr& test, std::string_view lead) {
    bool reads_size = false;
    for_each_node(
        test, [&](const Expr& expr) { reads_size |= expr.kind == Kind::shape || expr.kind == Kind::numel; });
    return !reads_size
               ? ""
               : fmt::format(
                     "{}sizes are tried up to {}, with at most {} elements in the inputs and their pieces",
                     lead, Choices::kLargestSize, kLargestFootprint);
  }

 private:
  Space space_of(const Rule& rule) const {
    Space space = space_;
    space.rules = {&rule};
    return space;
  }

  bool is_reached(const Expr& test) const {
    const Rule alone = narrowed(open_, test);
    return GuardSampler::can_apply(space_of(alone));
  }

  /// The values that `name` takes in calls drawn at random.
  std::string values_of(const Expr& name) const {
    constexpr int kDraws = 4000;
    std::set<std::string> words;
    std::set<double> numbers;
    CaseStructure structure;
    for (int i = 0; i < kDraws; ++i) {
      RandomChoices choices(i, open_.numbers);
      draw_structure(space_of(open_), choices, kAnyWay, structure);
      const AxisRule& axis = structure.axes[0];
      const Value value = evaluate(name, axis.scope(structure.sketch, space_.split));
      if (value.text() != nullptr) words.insert(*value.text());
      if (const auto number = value.number()) numbers.insert(*number);
    }
    if (!words.empty()) return "is one of " + join({words.begin(), words.end()});
    if (numbers.empty()) return "";
    if (numbers.size() == 1) return "is always " + short_number(*numbers.begin());
    return fmt::format("runs from {} to {}", short_number(*numbers.begin()), short_number(*numbers.rbegin()));
  }

  std::string limit_on(const Expr& name) const {
    const std::string text = name.text();
    switch (name.kind) {
      case Kind::dims:
        return "dims are made non-negative";
      case Kind::dim:
      case Kind::new_dim:
        return fmt::format("{} is made non-negative, and {}", text, values_of(name));
      case Kind::ranks:
        return space_.most_ranks == 1
                   ? "there is one rank"
                   : fmt::format("an axis has 2 to {} ranks",
                                 space_.most_ranks > 0 ? space_.most_ranks : space_.widest_axis);
      case Kind::finite:
        return fmt::format("{} only limits the values that are drawn, and is always true", text);
      case Kind::absent:
        return fmt::format("{} is never None here",
                           name.input >= 0 ? open_.op->inputs[name.input].name : name.name);
      case Kind::d:
      case Kind::e:
      case Kind::b:
      case Kind::f:
      case Kind::ndim:
      case Kind::dtype:
      case Kind::attr: {
        const std::string values = values_of(name);
        return values.empty() ? "" : fmt::format("for {}, {} {}", open_.op->name, text, values);
      }
      default:
        return "";
    }
  }

  std::string limits_on(const Expr& test) const {
    std::vector<std::string> limits;
    const auto add = [&](std::string limit) {
      if (!limit.empty() && std::find(limits.begin(), limits.end(), limit) == limits.end())
        limits.push_back(std::move(limit));
    };
    add(size_limit(test, ""));
    std::set<std::string> seen;
    for_each_node(test, [&](const Expr& expr) {
      if (expr.args.empty() && seen.insert(expr.text()).second) add(limit_on(expr));
    });
    return limits.empty() ? "it is false whatever the call" : join(limits, "; ");
  }

  const Space& space_;
  Rule open_;
};

}  // namespace

std::vector<std::string> unreached_notes(const GuardSampler& sampler) {
  constexpr size_t kMostNotes = 5;
  const std::vector<GuardSide>& sides = sampler.unreached();
  if (sampler.has_leads() && sides.empty()) return {};
  const Diagnosis diagnosis(sampler.space());
  if (!sampler.has_leads()) {
    const std::optional<Expr>& guard = sampler.space().own().guard;
    std::string why = guard ? diagnosis.why_never(*guard) : "";
    if (why.empty()) {
      why =
          "in every call that its guard allows, an input lacks the dim to shard, cannot be that Partial in "
          "its dtype, or is too large";
    }
    return {"no case was found that the rule applies to: " + why};
  }
  std::vector<std::string> notes;
  for (size_t i = 0; i < std::min(sides.size(), kMostNotes); ++i) {
    std::string why = diagnosis.why_never(sides[i].test);
    if (why.empty())
      why = "the rest of the rule excludes it" + Diagnosis::size_limit(sides[i].test, ", where ");
    notes.push_back(fmt::format("no case was found in which {}: {}", sides[i].text, why));
  }
  if (sides.size() > kMostNotes)
    notes.push_back(fmt::format("nor for {} more sides of an `or`", sides.size() - kMostNotes));
  return notes;
}

}  // namespace spmdcheck::detail
