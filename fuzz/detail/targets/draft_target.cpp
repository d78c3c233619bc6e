#include "spmdcheck/fuzz/detail/targets/draft_target.h"

#include <bit>
#include <cmath>

#include "spmdcheck/props/detail/table.h"

namespace spmdcheck::detail {
namespace {

/// Past this a case takes as long as hundreds of small ones, so only a guard that needs it gets it.
constexpr int64_t kAffordable = 150'000;

enum Kind : uint8_t { kComparison = 16, kTest, kDims };

/// 0 for a tie. Then finely, and from 8 on by powers of two; signed.
int gap_class(const Value& a, const Value& b) {
  const auto x = a.number();
  const auto y = b.number();
  if (!x || !y || std::isnan(*x - *y)) return 0;
  const auto gap = static_cast<uint64_t>(std::min(std::ceil(std::abs(*x - *y)), 1e18));
  return (*x < *y ? -1 : 1) * static_cast<int>(gap < 8 ? gap : 4 + std::bit_width(gap));
}

/// Gives the fuzzer the tests in a guard as it would get those in code: each that is reached, with its
/// outcome and how near it came to the other. To the code's own coverage, every guard is the same few lines.
class GuardTracer {
 public:
  GuardTracer(size_t subject, const Scope& scope, const Features& features)
      : subject_(subject), scope_(scope), features_(features) {}

  /// `path` tells apart the ways through the operands that came before.
  void trace(const Expr& expr, uint64_t path = 0) const {
    const bool is_or = expr.kind == Expr::Kind::disjunction;
    for (const Expr& arg : expr.args) {
      trace(arg, path);
      if (!is_or && expr.kind != Expr::Kind::conjunction) continue;
      const bool truth = evaluate(arg, scope_).truthy();
      features_.add(kTest, subject_, arg.id, truth, path);
      // What a settled `or` hides is traced too, and apart: a corner may matter only where the rest is false.
      if (truth == is_or) path = 1;
    }
    for (size_t i = 0; expr.kind == Expr::Kind::comparison && i + 1 < expr.args.size(); ++i) {
      const Value left = evaluate(expr.args[i], scope_);
      const Value right = evaluate(expr.args[i + 1], scope_);
      const auto add = [&](const Value& a, const Value& b, size_t item) {
        features_.add(kComparison, subject_, expr.id, i, item, gap_class(a, b), path);
      };
      for (size_t item = 0; right.tuple() != nullptr && item < right.tuple()->size(); ++item) {
        const bool pairs = left.tuple() != nullptr && item < left.tuple()->size();
        add(pairs ? (*left.tuple())[item] : left, (*right.tuple())[item], item + 1);
      }
      add(left, right, 0);
    }
  }

 private:
  size_t subject_;
  const Scope& scope_;
  const Features& features_;
};

void trace_rule(size_t subject, const Attempt& attempt, const Features& features) {
  const AxisRule& axis = attempt.draft.axes.back();
  const Scope scope{&attempt.draft.sketch, axis.ranks, attempt.space.split, axis.d, axis.e};
  const GuardTracer tracer(subject, scope, features);
  if (axis.rule->guard) tracer.trace(*axis.rule->guard);
  for (const std::vector<Pattern>* patterns : {&axis.rule->inputs, &axis.rule->outputs}) {
    for (const Pattern& pattern : *patterns) {
      if (pattern.dim) tracer.trace(*pattern.dim);
    }
  }
}

}  // namespace

const Hunter& DraftTarget::hunter_of(size_t subject) {
  std::unique_ptr<Hunter>& hunter = subjects[subject].hunter;
  if (!hunter) hunter = std::make_unique<Hunter>(subjects[subject].space, 0);
  return *hunter;
}

size_t DraftTarget::subject_of(const Rule& rule) const {
  const auto is_its = [&](const Subject& each) { return &each.space.own() == &rule; };
  return std::find_if(subjects.begin(), subjects.end(), is_its) - subjects.begin();
}

Attempt DraftTarget::draft_of(const TapeInput& input, RandomChoices* fresh) const {
  const Subject& own = subjects[keys_.subject_of(input.keys[0])];
  Attempt attempt{own.space, {}, {}, {}, input.value_seed};
  attempt.space.rules = {};
  for (const uint32_t key : {input.keys[2], input.keys[1]}) {
    const size_t other = keys_.subject_of(key);
    if (key != 0 && own.combines && subjects[other].combines && keys_.is_open(other))
      attempt.space.rules.push_back(&subjects[other].space.own());
  }
  attempt.space.rules.push_back(&own.space.own());
  replay_draft(attempt.space, input.tape, fresh, kAnyWay, attempt.draft);
  return attempt;
}

Attempt DraftTarget::attempt_of(std::string_view input) {
  Attempt attempt = draft_of(decoded(input));
  if (!attempt.draft.applies()) return attempt;
  Filler filler(to_claim(attempt.space, attempt.draft));
  attempt.instance = fill(filler, attempt.value_seed);
  return attempt;
}

Trip DraftTarget::run(std::string_view input, const Features& features) {
  Attempt attempt = draft_of(decoded(input));
  Trip trip{subject_of(attempt.space.own())};
  const int64_t footprint = attempt.draft.footprint;
  trip.is_useful = keys_.is_open(trip.subject) && footprint <= subjects[trip.subject].most_footprint &&
                   (footprint <= kAffordable || footprint <= 4 * hunter_of(trip.subject).mean_footprint());
  if (!trip.is_useful) return trip;
  // On later axes a guard sees pieces, and not the call.
  if (attempt.space.rules.size() == 1) trace_rule(trip.subject, attempt, features);
  if (!attempt.draft.applies()) return trip;

  Filler filler(to_claim(attempt.space, attempt.draft));
  attempt.instance = fill(filler, attempt.value_seed);
  examine(attempt, features, trip);
  trip.outcome = attempt.outcome;
  trip.checked = attempt.outcome.status == Status::passed;
  if (!trip.checked) return trip;
  filler.count(trip.coverage);
  features.add_kinds(trip.subject, trip.coverage);
  features.add(kDims, trip.subject, widest_ndim(attempt.draft.sketch));
  return trip;
}

void DraftTarget::pick_partners(TapeInput& input, Rng& rng) const {
  input.keys[1] = rng.percent(70) ? keys_.key_of(keys_.any_open(rng)) : 0;
  input.keys[2] = input.keys[1] != 0 && rng.percent(30) ? keys_.key_of(keys_.any_open(rng)) : 0;
}

std::string DraftTarget::fresh(size_t subject, Rng& rng) {
  TapeInput input{{keys_.key_of(subject)}, rng.next()};
  const Hunter& hunter = hunter_of(subject);
  if (!hunter.has_leads()) {
    RandomChoices choices(rng.next(), subjects[subject].space.own().numbers);
    input.tape = draft_of(input, &choices).draft.tape;
    return encoded(input);
  }
  if (rng.percent(25)) pick_partners(input, rng);
  std::optional<Draft> draft = hunter.find_in(draft_of(input).space, rng);
  if (!draft) input.keys = {input.keys[0]};
  input.tape = draft ? std::move(draft->tape) : hunter.find(rng).tape;
  return encoded(input);
}

void DraftTarget::note_gap(uint32_t comparison, uint64_t gap, const Attempt& attempt) {
  const auto found = footholds_.find(comparison);
  if (attempt.space.rules.size() > 1 || (found != footholds_.end() && found->second.gap <= gap)) return;
  const TapeInput input{
      {keys_.key_of(subject_of(attempt.space.own()))}, attempt.value_seed, attempt.draft.tape};
  Foothold next{gap, input};
  for (size_t at = 0;
       found != footholds_.end() && at < std::min(input.tape.size(), found->second.input.tape.size()); ++at) {
    const int64_t move = std::abs(input.tape[at].value - found->second.input.tape[at].value);
    if (is_quantity(input.tape[at].choice) && move > next.move)
      std::tie(next.lever, next.move) = std::pair(at, move);
  }
  footholds_[comparison] = std::move(next);
}

std::optional<std::string> DraftTarget::climb(Rng& rng) {
  constexpr int kMostTries = 1000;
  std::vector<Foothold*> open;
  for (auto& [comparison, foothold] : footholds_) {
    // A tie is tried with other values too, since what it leads to may not show with these.
    const int most = foothold.gap == 0 ? 8 : foothold.move > 0 ? kMostTries : kMostTries / 8;
    if (foothold.tries < most) open.insert(open.end(), foothold.move > 0 ? 8 : 1, &foothold);
  }
  if (open.empty()) return std::nullopt;
  Foothold& foothold = *rng.one_of(open);
  ++foothold.tries;
  TapeInput input = foothold.input;
  std::vector<Step*> quantities;
  for (Step& step : input.tape) {
    if (is_quantity(step.choice)) quantities.push_back(&step);
  }
  if (foothold.gap == 0 || rng.percent(70)) input.value_seed = rng.next();
  if (foothold.gap == 0 || quantities.empty()) return encoded(input);
  const bool repeats = foothold.move > 0 && rng.percent(60);
  int64_t& value = repeats ? input.tape[foothold.lever].value : rng.one_of(quantities)->value;
  const auto width = static_cast<int64_t>(std::bit_width(foothold.gap));
  const int64_t leap = rng.between(1, int64_t{1} << rng.between(0, std::min<int64_t>(width + 1, 13)));
  // Behind `n % 97 == 13`, only strides of 97 reach the next comparison.
  auto stride = static_cast<int64_t>(numbers.empty() || rng.percent(30) ? 1 : rng.one_of(numbers));
  for (size_t i = 0; repeats && i < numbers.size() && foothold.move % stride != 0; ++i)
    stride = static_cast<int64_t>(rng.one_of(numbers));
  value += (rng.percent(50) ? 1 : -1) * (leap + stride - 1) / stride * stride;
  return encoded(input);
}

std::string DraftTarget::mutated(std::string_view bytes, Rng& rng) {
  if (auto nearer = footholds_.empty() || rng.percent(50) ? std::nullopt : climb(rng)) return *nearer;
  TapeInput input = decoded(bytes);
  size_t subject = keys_.subject_of(input.keys[0]);
  const int64_t move = rng.below(100);
  if (input.tape.empty() || move < 4) return fresh(keys_.any_open(rng), rng);
  if (move < 10 || !keys_.is_open(subject)) subject = keys_.any_open(rng);
  input.keys[0] = keys_.key_of(subject);
  if (move >= 10 && move < 15) pick_partners(input, rng);
  if (move >= 85 || rng.percent(50)) input.value_seed = rng.next();

  const std::vector<double>& own = subjects[subject].space.own().numbers;
  RandomChoices choices(rng.next(), own);
  input.tape = draft_of(input, &choices).draft.tape;
  if (move < 15 || move >= 90) return encoded(input);
  stir(input.tape, numbers.empty() || (!own.empty() && rng.percent(50)) ? own : numbers, rng);
  input.tape = draft_of(input, &choices).draft.tape;
  return encoded(input);
}

std::vector<std::string> DraftTarget::simpler(std::string_view bytes) {
  TapeInput input = decoded(bytes);
  const Draft draft = draft_of(input).draft;
  input.tape = draft.tape;
  std::vector<std::string> inputs = simpler_inputs(input);
  if (input.keys[1] != 0)
    inputs.insert(inputs.begin(), encoded({{input.keys[0]}, input.value_seed, input.tape}));
  const auto size = [](const Draft& each) { return std::pair(each.footprint, complexity(each.tape)); };
  std::erase_if(inputs, [&](const std::string& each) {
    const Draft other = draft_of(decoded(each)).draft;
    return !other.applies() || size(other) >= size(draft);
  });
  return inputs;
}

size_t DraftTarget::show(std::string_view input, Result& result) {
  Attempt attempt = attempt_of(input);
  if (attempt.draft.applies()) {
    attempt.instance.label = attempt.space.own().text;
    std::string table = inputs_table(attempt.instance);
    result.counterexample = {.shrunk = std::move(attempt.instance), .outcome = {}, .table = std::move(table)};
  }
  return subject_of(attempt.space.own());
}

}  // namespace spmdcheck::detail
