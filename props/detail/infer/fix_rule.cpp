#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/infer/fix.h"
#include "spmdcheck/props/detail/infer/learner.h"
#include "spmdcheck/props/detail/judge_rules.h"
#include "spmdcheck/rules/detail/rule_text.h"

namespace spmdcheck::detail {
namespace {

constexpr int kOwnSites = 160;
constexpr int kPlainSites = 300;
constexpr int kAwkwardSites = 120;
constexpr int64_t kLeastUses = 3;
/// For a part of the fix; the whole then gets as many as any rule.
constexpr int64_t kTrialCases = 500;
constexpr size_t kMostAlternatives = 3;
constexpr int kMostRounds = 3;
constexpr int kFar = 100;
constexpr size_t kFormsEachDistance = 8;

/// Calls that the rule applies to, however narrow its guard: the plainest of those found.
std::vector<Site> own_sites(const Rule& rule, const Options& options) {
  const Hunter hunter(rule, options.split, options.seed);
  Rng rng(options.seed);
  std::vector<Site> sites;
  const auto is_plain = [](const Draft& draft) {
    return std::all_of(draft.sketch.inputs.begin(), draft.sketch.inputs.end(), [](const auto& input) {
      return !input ||
             std::all_of(input->shape.begin(), input->shape.end(), [](int64_t size) { return size > 1; });
    });
  };
  for (int64_t room = 100'000; hunter.has_leads() && sites.size() < kOwnSites && room > 0;) {
    Draft draft = hunter.find(rng);
    for (int i = 0; i < 6 && !is_plain(draft); ++i) draft = hunter.find(rng);
    room -= draft.footprint + rule.terms;
    sites.push_back({std::move(draft.sketch), draft.axes[0].ranks});
  }
  return sites;
}

class Fixer {
 public:
  Fixer(const Rule& rule, const Case& counterexample, const Options& options)
      : rule_(rule),
        evidence_(*rule.op, options.split, options.seed, thread_count(options.jobs), rule.uses_e),
        learner_(evidence_, options.seed) {
    evidence_.add(own_sites(rule, options));
    own_specimens_ = evidence_.specimens().size();
    evidence_.survey(kPlainSites, kAwkwardSites);
    evidence_.add_counterexample(counterexample);
  }

  /// Of a guard with `or`, the sides that are never wrong, if there are any.
  std::string with_fewer_sides() {
    if (!rule_.guard || rule_.guard->kind != Expr::Kind::disjunction) return "";
    Record record;
    evidence_.update(rule_, /*strict=*/false, record);
    std::vector<std::string> kept;
    for (const Expr& side : rule_.guard->args) {
      const std::string text(rule_.text_of(side));
      const Bits* truth = evidence_.truth_of(text);
      if (truth != nullptr && truth->count_shared(record.wrong) == 0) kept.push_back(text);
    }
    if (kept.empty() || kept.size() == rule_.guard->args.size()) return "";
    const std::string text = to_string(RuleParts{cut_at_guard(rule_).placements, join(kept, " or ")});
    return learner_.verify(text, kUsualRuleCases) ? text : "";
  }

  std::string with_guard() { return guarded(learner_.start(rule_, /*is_users=*/true)); }

  std::string with_nearest_placements() {
    std::map<int, std::vector<Sighting>> by_distance;
    std::unordered_set<size_t> explored;
    for (Sighting& sighting : explore(evidence_, std::min<size_t>(own_specimens_, 64), 6000)) {
      explored.insert(sighting.specimen);
      if (const int far = distance(sighting); far > 0 && far < kFar)
        by_distance[far].push_back(std::move(sighting));
    }
    for (const auto& [far, sightings] : by_distance) {
      // It must serve a fair share of the calls that the rule was meant for.
      const size_t least = std::max<size_t>(explored.size() / 6, 2);
      for (Lesson* lesson : promising(forms_of(evidence_, sightings), least)) {
        if (std::string text = guarded(*lesson); !text.empty()) return text;
      }
    }
    const std::string text = replicated_text(*rule_.op);
    return learner_.verify(text, kUsualRuleCases) ? text : "";
  }

 private:
  /// How many placements a use has that the rule's nearest use on that call does not; 0 if it has none there.
  int distance(const Sighting& sighting) {
    const Specimen& specimen = evidence_.specimens()[sighting.specimen];
    const bool shards =
        std::any_of(sighting.use.begin(), sighting.use.end(), std::mem_fn(&Placement::is_shard));
    std::optional<int> least;
    for_each_use(
        rule_, {}, specimen.ranks(), specimen.call(), evidence_.split(),
        [&](const AxisRules&, const Binding& binding) {
          int differences = 0;
          for (size_t slot = 0; slot < sighting.use.size(); ++slot) {
            const size_t inputs = binding.inputs.size();
            const Placement own = slot < inputs ? binding.inputs[slot][0] : binding.outputs[slot - inputs][0];
            const Shape* shape = specimen.shape_of(slot);
            if (shape == nullptr) continue;
            const Placement wrapped = own.is_shard() ? Placement::shard(own.dim_in(shape->size())) : own;
            if (wrapped == sighting.use[slot]) continue;
            // Nobody mends a rule by asking for a Partial input that it did not take, unless that keeps the
            // work sharded.
            const bool invents = slot < inputs && sighting.use[slot].is_partial() && !own.is_partial();
            differences += invents && !shards ? kFar : 1;
          }
          least = std::min(least.value_or(differences), differences);
        });
    return least.value_or(0);
  }

  /// The forms that some guard makes right on `least` of their sightings or more, the best first.
  std::vector<Lesson*> promising(std::vector<Form> forms, size_t least) {
    const auto hope = [](const Form& form) { return static_cast<double>(form.sightings.size()) * form.ease; };
    std::stable_sort(forms.begin(), forms.end(),
                     [&](const Form& a, const Form& b) { return hope(a) > hope(b); });
    std::multimap<double, Lesson*, std::greater<>> ranked;
    learner_.covered.clear();
    for (size_t i = 0; i < std::min(forms.size(), kFormsEachDistance) && forms[i].sightings.size() >= least;
         ++i) {
      Lesson& lesson = learner_.start(only_rule(forms[i].placements), /*is_users=*/false);
      const std::optional<Conjunction> guard = learner_.propose(lesson, kLeastUses);
      if (!guard) continue;
      const std::vector<UseKey> uses = learner_.uses_under(lesson, *guard);
      const size_t served =
          std::count_if(forms[i].sightings.begin(), forms[i].sightings.end(),
                        [&](UseKey use) { return std::find(uses.begin(), uses.end(), use) != uses.end(); });
      if (served >= least) ranked.emplace(static_cast<double>(served) * forms[i].ease * guard->ease, &lesson);
    }
    std::vector<Lesson*> lessons;
    for (const auto& [worth, lesson] : ranked) lessons.push_back(lesson);
    return lessons;
  }

  /// The lesson's rule with the weakest guard that can be found.
  std::string guarded(Lesson& lesson) {
    for (int round = 0; round < kMostRounds; ++round) {
      learner_.covered.clear();
      lesson.guards.clear();
      while (lesson.guards.size() < kMostAlternatives && !Learner::is_hopeless(lesson)) {
        // A further side must be worth its length.
        const std::optional<Conjunction> guard =
            learner_.propose(lesson, std::max<int64_t>(kLeastUses, std::ssize(learner_.covered) / 5));
        if (!guard) break;
        learner_.accept(lesson, *guard, kTrialCases);
      }
      if (lesson.guards.empty()) return "";
      std::optional<std::string> guard;
      for (; !guard; lesson.guards.pop_back()) guard = either(evidence_, lesson.guards, lesson.record.right);
      // The rule itself has been refuted, whatever these cases say.
      if (lesson.is_users && guard->empty()) return "";
      std::string text = lesson.text_with(*guard);
      if (learner_.verify(text, kUsualRuleCases)) return text;
    }
    return "";
  }

  const Rule& rule_;
  Evidence evidence_;
  Learner learner_;
  size_t own_specimens_ = 0;
};

}  // namespace

std::string fix_for(const Rule& rule, const Case& counterexample, const Options& options) {
  Fixer fixer(rule, counterexample, options);
  std::string fix = fixer.with_fewer_sides();
  if (fix.empty()) fix = fixer.with_guard();
  return fix.empty() ? fixer.with_nearest_placements() : fix;
}

}  // namespace spmdcheck::detail
