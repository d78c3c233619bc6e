#include "spmdcheck/fuzz/targets/structure_target.h"

#include <bit>
#include <cmath>

#include "spmdcheck/props/report/report.h"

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
  const AxisRule& axis = attempt.structure.axes.back();
  const Scope scope = axis.scope(attempt.structure.sketch, attempt.space.split);
  const GuardTracer tracer(subject, scope, features);
  if (axis.rule->guard) tracer.trace(*axis.rule->guard);
  for_each_argument(*axis.rule, [&](const Expr& argument) { tracer.trace(argument); });
}

}  // namespace

const GuardSampler& StructureTarget::sampler_of(size_t subject) {
  std::unique_ptr<GuardSampler>& sampler = subjects[subject].sampler;
  if (!sampler) sampler = std::make_unique<GuardSampler>(subjects[subject].space, 0);
  return *sampler;
}

size_t StructureTarget::subject_of(const Rule& rule) const {
  const auto is_its = [&](const Subject& each) { return &each.space.own() == &rule; };
  return std::ranges::find_if(subjects, is_its) - subjects.begin();
}

Attempt StructureTarget::structure_of(const TapeInput& input, RandomChoices* fresh) const {
  const Subject& own = subjects[keys_.subject_of(input.keys[0])];
  Attempt attempt{own.space, {}, {}, {}, input.value_seed};
  attempt.space.rules = {};
  for (const uint32_t key : {input.keys[2], input.keys[1]}) {
    const size_t other = keys_.subject_of(key);
    if (key != 0 && own.combines && subjects[other].combines && keys_.is_open(other))
      attempt.space.rules.push_back(&subjects[other].space.own());
  }
  attempt.space.rules.push_back(&own.space.own());
  replay_structure(attempt.space, input.tape, fresh, kAnyWay, attempt.structure);
  return attempt;
}

Attempt StructureTarget::attempt_of(std::string_view input) {
  Attempt attempt = structure_of(decoded(input));
  if (!attempt.structure.applies()) return attempt;
  ValueGenerator generator(to_claim(attempt.space, attempt.structure));
  attempt.instance = fill(generator, attempt.value_seed);
  return attempt;
}

InputResult StructureTarget::run(std::string_view input, const Features& features) {
  Attempt attempt = structure_of(decoded(input));
  InputResult tried{subject_of(attempt.space.own())};
  const int64_t footprint = attempt.structure.footprint;
  tried.is_useful = keys_.is_open(tried.subject) && footprint <= subjects[tried.subject].most_footprint &&
                    (footprint <= kAffordable || footprint <= 4 * sampler_of(tried.subject).mean_footprint());
  if (!tried.is_useful) return tried;
  // On later axes a guard sees pieces, and not the call.
  if (attempt.space.rules.size() == 1) trace_rule(tried.subject, attempt, features);
  if (!attempt.structure.applies()) return tried;

  ValueGenerator generator(to_claim(attempt.space, attempt.structure));
  attempt.instance = fill(generator, attempt.value_seed);
  examine(attempt, features, tried);
  tried.outcome = attempt.outcome;
  tried.checked = attempt.outcome.status == Status::passed;
  if (!tried.checked) return tried;
  generator.count(tried.coverage);
  features.add_kinds(tried.subject, tried.coverage);
  features.add(kDims, tried.subject, widest_ndim(attempt.structure.sketch));
  return tried;
}

void StructureTarget::pick_partners(TapeInput& input, Rng& rng) const {
  input.keys[1] = rng.percent(70) ? keys_.key_of(keys_.any_open(rng)) : 0;
  input.keys[2] = input.keys[1] != 0 && rng.percent(30) ? keys_.key_of(keys_.any_open(rng)) : 0;
}

std::string StructureTarget::fresh(size_t subject, Rng& rng) {
  TapeInput input{{keys_.key_of(subject)}, rng.next()};
  const GuardSampler& sampler = sampler_of(subject);
  if (!sampler.has_leads()) {
    RandomChoices choices(rng.next(), subjects[subject].space.own().numbers);
    input.tape = structure_of(input, &choices).structure.tape;
    return encoded(input);
  }
  if (rng.percent(25)) pick_partners(input, rng);
  std::optional<CaseStructure> structure = sampler.find_in(structure_of(input).space, rng);
  if (!structure) input.keys = {input.keys[0]};
  input.tape = structure ? std::move(structure->tape) : sampler.find(rng).tape;
  return encoded(input);
}

void StructureTarget::note_gap(uint32_t comparison, uint64_t gap, const Attempt& attempt) {
  const auto found = footholds_.find(comparison);
  if (attempt.space.rules.size() > 1 || (found != footholds_.end() && found->second.gap <= gap)) return;
  const TapeInput input{
      {keys_.key_of(subject_of(attempt.space.own()))}, attempt.value_seed, attempt.structure.tape};
  Foothold next{gap, input};
  for (size_t at = 0;
       found != footholds_.end() && at < std::min(input.tape.size(), found->second.input.tape.size()); ++at) {
    const int64_t move = std::abs(input.tape[at].value - found->second.input.tape[at].value);
    if (is_quantity(input.tape[at].choice) && move > next.move)
      std::tie(next.lever, next.move) = std::pair(at, move);
  }
  footholds_[comparison] = std::move(next);
}

std::optional<std::string> StructureTarget::climb(Rng& rng) {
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

std::string StructureTarget::mutated(std::string_view bytes, Rng& rng) {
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
  input.tape = structure_of(input, &choices).structure.tape;
  if (move < 15 || move >= 90) return encoded(input);
  stir(input.tape, numbers.empty() || (!own.empty() && rng.percent(50)) ? own : numbers, rng);
  input.tape = structure_of(input, &choices).structure.tape;
  return encoded(input);
}

std::vector<std::string> StructureTarget::simpler(std::string_view bytes) {
  TapeInput input = decoded(bytes);
  const CaseStructure structure = structure_of(input).structure;
  input.tape = structure.tape;
  std::vector<std::string> inputs = simpler_inputs(input);
  if (input.keys[1] != 0)
    inputs.insert(inputs.begin(), encoded({{input.keys[0]}, input.value_seed, input.tape}));
  const auto size = [](const CaseStructure& each) {
    return std::pair(each.footprint, complexity(each.tape));
  };
  std::erase_if(inputs, [&](const std::string& each) {
    const CaseStructure other = structure_of(decoded(each)).structure;
    return !other.applies() || size(other) >= size(structure);
  });
  return inputs;
}

size_t StructureTarget::show(std::string_view input, Result& result) {
  Attempt attempt = attempt_of(input);
  if (attempt.structure.applies()) {
    attempt.instance.label = attempt.space.own().text;
    std::string table = inputs_table(attempt.instance);
    result.counterexample = {.shrunk = std::move(attempt.instance), .outcome = {}, .table = std::move(table)};
  }
  return subject_of(attempt.space.own());
}

}  // namespace spmdcheck::detail
