#include "spmdcheck/props/detail/infer/infer.h"

#include <queue>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/infer/learner.h"

namespace spmdcheck::detail {
namespace {

// Work is bounded by counts and not by time, so that a seed always gives the same rules.
constexpr int kPlainSites = 700;
constexpr int kAwkwardSites = 400;
constexpr int64_t kExploringRuns = 30'000;
constexpr int kMostLessons = 120;
constexpr size_t kMostRules = 36;
constexpr int64_t kLeastUses = 4;
constexpr int64_t kCasesEach = 2500;
constexpr size_t kLongestGuard = 110;

struct Candidate {
  Form form;
  Lesson* lesson = nullptr;
  std::optional<Conjunction> guard = {};
};

struct Choice {
  Lesson* lesson;
  Conjunction guard;
};

/// Takes the rule that gives most new uses, again and again. Guards are sought only for forms that might.
class Cover {
 public:
  Cover(Learner& learner, const std::vector<Sighting>& sightings, std::vector<Form> forms)
      : learner_(learner) {
    for (const Sighting& sighting : sightings) sighted_.insert(key_of(sighting.specimen, sighting.use));
    for (Form& form : forms) candidates_.push_back({std::move(form)});
    for (size_t i = 0; i < candidates_.size(); ++i) offer(i, hope(candidates_[i]));
  }

  std::vector<Choice> run(int64_t cases) {
    std::vector<Choice> chosen;
    while (!queue_.empty() && chosen.size() < kMostRules) {
      const auto [worth, position] = queue_.top();
      queue_.pop();
      const auto i = static_cast<size_t>(-position);
      Candidate& candidate = candidates_[i];
      if (hope(candidate) < worth) {
        offer(i, hope(candidate));
      } else if (const double found = appraise(candidate); !queue_.empty() && found < queue_.top().first) {
        offer(i, found);
      } else if (candidate.guard && found > 0) {
        if (learner_.accept(*candidate.lesson, *candidate.guard, cases))
          chosen.push_back({candidate.lesson, *candidate.guard});
        if (!Learner::is_hopeless(*candidate.lesson)) offer(i, hope(candidate));
      }
    }
    return chosen;
  }

 private:
  void offer(size_t i, double worth) {
    // One sighting may be an accident of the values.
    if (worth > candidates_[i].form.ease) queue_.emplace(worth, -static_cast<int64_t>(i));
  }

  double new_sightings(const std::vector<UseKey>& uses) const {
    return static_cast<double>(std::count_if(uses.begin(), uses.end(), [&](UseKey use) {
      return sighted_.contains(use) && !learner_.covered.contains(use);
    }));
  }

  double hope(const Candidate& candidate) const {
    return new_sightings(candidate.form.sightings) * candidate.form.ease;
  }

  /// Finds its best guard, and returns what that is worth.
  double appraise(Candidate& candidate) {
    if (candidate.lesson == nullptr) {
      if (++lessons_ > kMostLessons) return 0;
      candidate.lesson = &learner_.start(only_rule(candidate.form.placements), /*is_users=*/false);
    }
    candidate.guard = learner_.propose(*candidate.lesson, kLeastUses);
    if (!candidate.guard) return 0;
    return new_sightings(learner_.uses_under(*candidate.lesson, *candidate.guard)) * candidate.form.ease *
           candidate.guard->ease;
  }

  Learner& learner_;
  std::unordered_set<UseKey> sighted_;
  std::vector<Candidate> candidates_;
  std::priority_queue<std::pair<double, int64_t>> queue_;
  int lessons_ = 0;
};

void drop_implied(Learner& learner, const std::unordered_set<UseKey>& given, std::vector<Choice>& chosen) {
  for (size_t i = chosen.size(); i-- > 0;) {
    std::unordered_set<UseKey> others;
    for (size_t j = 0; j < chosen.size(); ++j) {
      if (j == i) continue;
      for (const UseKey use : learner.uses_under(*chosen[j].lesson, chosen[j].guard)) others.insert(use);
    }
    const std::vector<UseKey> own = learner.uses_under(*chosen[i].lesson, chosen[i].guard);
    if (std::all_of(own.begin(), own.end(),
                    [&](UseKey use) { return others.contains(use) || given.contains(use); }))
      chosen.erase(chosen.begin() + static_cast<int64_t>(i));
  }
}

/// Replicas first, then shards, then Partials by their kind.
std::pair<int, bool> rank_in_file(const Rule& rule) {
  std::pair rank(0, false);
  for (const Pattern& input : rule.inputs) {
    rank.second |= input.placement.is_shard();
    if (input.placement.is_partial()) rank.first = code_of(input.placement);
  }
  return rank;
}

std::unordered_set<UseKey> uses_of(std::span<const Rule> rules, Evidence& evidence) {
  std::unordered_set<UseKey> uses;
  for (size_t i = 0; i < evidence.specimens().size(); ++i) {
    const Specimen& specimen = evidence.specimens()[i];
    for (const Rule& rule : rules) {
      for_each_use(rule, {}, specimen.ranks(), specimen.call(), evidence.split(),
                   [&](const AxisRules&, const Binding& binding) {
                     if (const auto use = specimen.use_of(binding.inputs, binding.outputs))
                       uses.insert(key_of(i, *use));
                   });
    }
  }
  return uses;
}

}  // namespace

Inference infer_rules(const Op& op, const Options& options, std::span<const Rule> given) {
  Evidence evidence(op, options.split, options.seed, thread_count(options.jobs));
  evidence.survey(kPlainSites, kAwkwardSites);
  const std::vector<Sighting> sightings = explore(evidence, kPlainSites, kExploringRuns);
  Learner learner(evidence, options.seed);
  const std::unordered_set<UseKey> given_uses = uses_of(given, evidence);
  learner.covered = given_uses;

  std::vector<Choice> chosen = Cover(learner, sightings, forms_of(evidence, sightings)).run(kCasesEach);
  drop_implied(learner, given_uses, chosen);
  std::stable_sort(chosen.begin(), chosen.end(), [](const Choice& a, const Choice& b) {
    return rank_in_file(a.lesson->rule) < rank_in_file(b.lesson->rule);
  });

  // Rules with the same placements share a line where they can.
  std::vector<std::pair<Lesson*, std::vector<Conjunction>>> lines;
  const auto guard_of = [&](const Lesson& lesson, const std::vector<Conjunction>& guards) {
    return either(evidence, guards, lesson.record.right);
  };
  for (const Choice& choice : chosen) {
    const auto shared = std::find_if(lines.begin(), lines.end(), [&](auto line) {
      line.second.push_back(choice.guard);
      const auto guard = line.first == choice.lesson ? guard_of(*line.first, line.second) : std::nullopt;
      return guard && guard->size() <= kLongestGuard;
    });
    (shared == lines.end() ? lines.emplace_back(choice.lesson, std::vector<Conjunction>()) : *shared)
        .second.push_back(choice.guard);
  }

  Inference inference;
  for (const auto& line : lines) {
    Lesson* const lesson = line.first;
    const std::vector<Conjunction>& guards = line.second;
    inference.rules.push_back(only_rule(lesson->text_with(guard_of(*lesson, guards).value_or(""))));
    inference.in_part.push_back(std::any_of(guards.begin(), guards.end(), [&](const Conjunction& guard) {
      const std::vector<UseKey> uses = learner.uses_under(*lesson, guard);
      return std::any_of(uses.begin(), uses.end(), [&](UseKey use) { return given_uses.contains(use); });
    }));
  }
  inference.checks = learner.checks();
  return inference;
}

void MissingRules::add(const Result& result) {
  std::vector<Problem> ignored;
  std::optional<Rule> rule = result.is_claim ? std::nullopt : parse_rule(result.rule, ignored);
  if (!rule) return;
  auto entry =
      std::find_if(held_.begin(), held_.end(), [&](const auto& each) { return each.first == rule->op; });
  if (entry == held_.end()) entry = held_.insert(entry, {rule->op, {}});
  if (result.verdict == Verdict::holds) entry->second.push_back(std::move(*rule));
}

std::vector<MissingRule> MissingRules::find(const Options& options) const {
  std::vector<MissingRule> missing;
  for (const auto& [op, rules] : held_) {
    const Inference inference = infer_rules(*op, options, rules);
    for (size_t i = 0; i < inference.rules.size(); ++i)
      missing.push_back({op->name, inference.rules[i].text, inference.in_part[i]});
  }
  return missing;
}

}  // namespace spmdcheck::detail
