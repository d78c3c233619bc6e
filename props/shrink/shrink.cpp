#include "spmdcheck/props/shrink/shrink.h"

#include <tuple>

#include "spmdcheck/core/layout/layout.h"

namespace spmdcheck::detail {
namespace {

/// What a check costs besides its elements.
constexpr int64_t kOverhead = 100;

/// Lower is more telling. A fault that shows only in the shapes of empty tensors says the least.
int obscurity(Status status, bool has_empty_input) {
  if (status == Status::wrong_values || status > Status::skipped) return has_empty_input ? 2 : 0;
  if (status == Status::wrong_shape) return has_empty_input ? 4 : 1;
  return has_empty_input ? 5 : 3;
}

using Cost = std::tuple<int, bool, int64_t, int, int, int64_t>;

Cost cost_of(const CaseStructure& structure, Status status, bool plain = true) {
  int64_t elements = 0;
  int dims = 0;
  bool has_empty_input = false;
  for (const auto& input : structure.sketch.inputs) {
    if (!input) continue;
    elements += volume(input->shape);
    dims += input->shape.size();
    has_empty_input |= numel(input->shape) == 0;
  }
  int ranks = 1;
  for (const AxisRule& axis : structure.axes) ranks *= axis.ranks;
  // A rank is a column to read, so it costs about what an element does.
  return {obscurity(status, has_empty_input), !plain, elements + ranks, ranks, dims,
          complexity(structure.tape)};
}

class Shrinker {
 public:
  Shrinker(Attempt failure, const GuardSampler& sampler, uint64_t seed, const CaseRunner& runner)
      : best_(std::move(failure)),
        cost_(cost_of(best_.structure, best_.outcome.status,
                      runner.is_plain == nullptr || runner.is_plain(best_.instance, best_.value_seed))),
        sampler_(sampler),
        runner_(runner),
        rng_(seed) {}

  Attempt run() {
    if (runner_.has_sparse_faults) squeeze();
    descend();
    // Edits find a local minimum. A smaller or more silent failure may lie in another part of the guard.
    for (int round = 0; round < 4; ++round) {
      const bool telling = std::get<0>(cost_) == 0 && !std::get<1>(cost_);
      for (int i = 0; i < (telling ? 100 : 500) && budget_ > 0; ++i) offer_fresh();
      for (int i = 0; i < 400 && budget_ > 0; ++i) offer_mutant();
      descend();
    }
    return std::move(best_);
  }

 private:
  /// Lowers every size at once, or every size but one.
  void squeeze() {
    for (const bool spare_one : {false, true}) {
      for (int64_t most = 0; most < 3; ++most) {
        for (size_t spared = 0; spared < (spare_one ? best_.structure.tape.size() : 1); ++spared) {
          Tape tape = best_.structure.tape;
          if (spare_one && (!is_extent(tape[spared].choice) || tape[spared].value <= most + 1)) continue;
          for (size_t at = 0; at < tape.size(); ++at) {
            if (is_extent(tape[at].choice) && !(spare_one && at == spared))
              tape[at].value = std::min(tape[at].value, tape[at].choice.simplest + most);
          }
          offer_tape(tape, 24);
        }
      }
    }
  }

  void descend() {
    for (bool improved = true; improved && budget_ > 0;) {
      const std::vector<Tape> tapes = simpler_tapes(best_.structure.tape);
      improved =
          std::ranges::any_of(tapes, [&](const Tape& tape) { return budget_ > 0 && offer_tape(tape, 24); });
    }
  }

  void offer_fresh() {
    budget_ -= 10 * best_.space.own().terms;
    if (best_.space.rules.size() == 1) {
      offer(sampler_.find(rng_), 2);
    } else if (const auto structure = sampler_.find_in(best_.space, rng_)) {
      offer(*structure, 2);
    }
  }

  void offer_mutant() {
    Tape tape = best_.structure.tape;
    for (int64_t edits = rng_.between(2, 5); edits > 0; --edits) {
      mutate(tape, rng_.below(std::ssize(tape)), best_.space.own().numbers, rng_);
    }
    offer_tape(tape, 6);
  }

  bool offer_tape(const Tape& tape, int draws) {
    budget_ -= best_.space.own().terms;
    replay_structure(best_.space, tape, nullptr, kAnyWay, scratch_);
    return offer(scratch_, draws);
  }

  bool offer(const CaseStructure& structure, int draws) {
    if (!structure.applies() || cost_of(structure, Status::wrong_values) >= cost_) return false;
    ValueGenerator generator(to_claim(best_.space, structure));
    draws = static_cast<int>(std::clamp<int64_t>(10'000 / (structure.footprint + 1),
                                                 runner_.has_sparse_faults ? std::min(draws, 4) : 1, draws));
    for (int i = 0; i < draws && budget_ > 0; ++i) {
      budget_ -= structure.footprint + kOverhead;
      // The seed that failed gives the same style of values, which the fault may need.
      const uint64_t seed = i == 0 ? best_.value_seed : rng_.next();
      const Case& c = (generator.*runner_.fill)(seed);
      const Outcome outcome = runner_.run(c, /*generated=*/true);
      const Cost cost = outcome.failed() ? cost_of(structure, outcome.status,
                                                   runner_.is_plain == nullptr || runner_.is_plain(c, seed))
                                         : cost_;
      if (cost < cost_ && earlier_axes_pass(c)) {
        cost_ = cost;
        best_ = {best_.space, structure, c, outcome, seed};
        return true;
      }
      if (outcome.status == Status::wrong_shape) break;  // Other values will not change that.
    }
    return false;
  }

  bool earlier_axes_pass(const Case& c) const {
    return c.mesh.size() == 1 || !runner_.run(without_last_axis(c), /*generated=*/true).failed();
  }

  Attempt best_;
  Cost cost_;
  const GuardSampler& sampler_;
  const CaseRunner& runner_;
  Rng rng_;
  CaseStructure scratch_;
  int64_t budget_ = runner_.shape_budget;
};

}  // namespace

Case without_last_axis(Case c) {
  for (auto& input : c.inputs) {
    if (!input) continue;
    if (!input->pieces.empty())
      input->pieces = join_axis(input->pieces, c.mesh.back(), input->placements.back(), c.split);
    input->placements.pop_back();
    if (!has_partial(input->placements)) input->pieces.clear();
  }
  for (Placements& output : c.outputs) output.pop_back();
  c.mesh.pop_back();
  return c;
}

Attempt blame(Attempt failure, const CaseRunner& runner) {
  if (failure.space.rules.size() == 1) return failure;
  Attempt earlier{failure.space, {}, without_last_axis(failure.instance), {}, failure.value_seed};
  earlier.outcome = runner.run(earlier.instance, /*generated=*/true);
  if (!earlier.outcome.failed()) return failure;
  earlier.space.rules.pop_back();
  // The call was drawn with the numbers that the last rule mentions, so it is read back with them.
  const Tape tape = tape_without_last_axis(failure.structure);
  Replay choices(tape, earlier.structure.tape, failure.space.own().numbers, nullptr);
  draw_structure(earlier.space, choices, kAnyWay, earlier.structure);
  return blame(std::move(earlier), runner);
}

Attempt shrink_shapes(Attempt failure, const GuardSampler& sampler, uint64_t seed, const CaseRunner& runner) {
  return Shrinker(std::move(failure), sampler, seed, runner).run();
}

Attempt shrink(Attempt failure, const GuardSampler& sampler, uint64_t seed) {
  Attempt best = shrink_shapes(std::move(failure), sampler, seed, {});
  if (is_too_large_to_list(best.instance)) return best;
  best.instance =
      simplify_values(std::move(best.instance), ValueGenerator(to_claim(best.space, best.structure)));
  best.outcome = try_case(best.instance, /*generated=*/true);
  return best;
}

bool has_plain_values(const Case& c, uint64_t seed) {
  return emphasis_of(seed) != Emphasis::scaled && is_all_finite(c);
}

bool is_all_finite(const Case& c) {
  const auto is_finite_input = [](const auto& input) {
    return !input || !input->values || is_finite(*input->values);
  };
  if (!std::ranges::all_of(c.inputs, is_finite_input)) return false;
  try {
    const Outputs dense = dense_outputs(c);
    return std::ranges::all_of(dense, is_finite);
  } catch (const OpError&) {
    return false;
  }
}

}  // namespace spmdcheck::detail
