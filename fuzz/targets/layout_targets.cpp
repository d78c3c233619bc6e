// Redistribution and plans, carried out on real pieces.
#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/fuzz/targets/makers.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/generator.h"
#include "spmdcheck/props/plan/plan.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kMostFootprint = 20'000;

/// `Drawn` has `static std::optional<Drawn> draw(Choices&)`, `InputResult check(seed, features)` and
/// `text(seed)`.
template <class Drawn>
class TapeTarget final : public Target {
 public:
  InputResult run(std::string_view bytes, const Features& features) override {
    TapeInput input = decoded(bytes);
    const std::optional<Drawn> drawn = replay(input);
    return drawn ? drawn->check(input.value_seed, features) : InputResult{.is_useful = false};
  }

  std::string fresh(size_t /*subject*/, Rng& rng) override { return mutated("", rng); }

  std::string mutated(std::string_view bytes, Rng& rng) override {
    TapeInput input = decoded(rng.percent(10) ? "" : bytes);
    RandomChoices choices(input.value_seed = rng.next());
    replay(input, &choices);
    if (!bytes.empty()) stir(input.tape, {}, rng);
    replay(input, &choices);
    return encoded(input);
  }

  std::vector<std::string> simpler(std::string_view bytes) override {
    TapeInput input = decoded(bytes);
    replay(input);
    std::vector<std::string> inputs = simpler_inputs(input);
    std::erase_if(inputs, [&](const std::string& each) {
      TapeInput other = decoded(each);
      return !replay(other) || complexity(other.tape) >= complexity(input.tape);
    });
    return inputs;
  }

  size_t show(std::string_view bytes, Result& result) override {
    TapeInput input = decoded(bytes);
    if (const auto drawn = replay(input))
      result.notes.push_back("the input is " + drawn->text(input.value_seed));
    return 0;
  }

 private:
  static std::optional<Drawn> replay(TapeInput& input, RandomChoices* fresh = nullptr) {
    const Tape from = input.tape;
    Replay choices(from, input.tape, {}, fresh);
    return Drawn::draw(choices);
  }
};

Split draw_split(Choices& choices) { return kSplits[choices.option(kSplits.size())]; }

Placements replicated_on(const Mesh& mesh) {
  Placements placements;
  while (placements.size() < mesh.size()) placements.push_back(Placement::replicate());
  return placements;
}

/// The same for every dim.
uint64_t kind_of(Placement placement) { return placement.wrapped(0).hash(); }

/// An average taken in another order may round.
bool is_near(const Tensor& a, const Tensor& b) {
  bool near = a.shape() == b.shape() && a.dtype() == b.dtype();
  for (int64_t i = 0; near && i < a.numel(); ++i) near = std::abs(a.get(i) - b.get(i)) <= 1e-9;
  return near;
}

struct Relayout {
  TensorType type;
  Layout from;
  Layout to;

  static std::optional<Relayout> draw(Choices& choices) {
    const TensorType type{choices.shape(), choices.dtype()};
    const Split split = draw_split(choices);
    const Mesh mesh = draw_mesh(choices);
    const Relayout move{type,
                        {mesh, draw_any_placements(choices, type, mesh), split},
                        {mesh, draw_any_placements(choices, type, mesh), split}};
    if (footprint(type.shape, mesh, replicated_on(mesh)) > kMostFootprint) return std::nullopt;
    // Terms of mixed sign cannot become those of a norm, and nor can the padding of a maximum.
    const bool has_signs = (has_partial(move.from.placements) && !has_norm(move.from.placements)) ||
                           std::ranges::count(move.to.placements, Placement::partial(Reduction::max)) > 0;
    if (has_norm(move.to.placements) && has_signs) return std::nullopt;
    if (split_problem(type.shape, move.from) || split_problem(type.shape, move.to)) return std::nullopt;
    return move;
  }

  InputResult check(uint64_t seed, const Features& features) const {
    Tensor whole = random_tensor(type, seed);
    for (int64_t i = 0; i < whole.numel() && (has_norm(from.placements) || has_norm(to.placements)); ++i)
      whole.set(i, std::abs(whole.get(i)));
    const std::vector<Tensor> pieces = redistribute(split(whole, from, seed), from, to.placements).pieces;
    insist(is_near(assemble(pieces, to), whole), "the pieces do not assemble to the tensor");
    // Assembling reads one replica of each piece; going on to R reads them all.
    for (const Tensor& copy : redistribute(pieces, to, replicated_on(to.mesh)).pieces)
      insist(is_near(copy, whole), "a replica differs from the tensor");

    InputResult tried{.checked = true};
    for (const Tensor& piece : pieces) {
      tried.coverage.uneven |= piece.shape() != pieces[0].shape() ? 1 : 0;
      tried.coverage.empty |= piece.numel() == 0 ? 1 : 0;
    }
    tried.coverage.meshes[to.mesh] = 1;
    features.add_kinds(0, tried.coverage);
    for (int axis = 0; axis < to.mesh.size(); ++axis)
      features.add(axis, kind_of(from.placements[axis]), kind_of(to.placements[axis]), tried.coverage.uneven);
    return tried;
  }

  std::string text(uint64_t seed) const {
    return fmt::format("{} {} on mesh {}, split {}, from {} to {}, with values from seed {}",
                       name_of(type.dtype), to_string(type.shape), to_string(to.mesh), name_of(to.split),
                       to_string(from.placements), to_string(to.placements), seed);
  }
};

struct Unplanned {
  /// Its outputs' placements mean nothing.
  Claim claim;

  static std::optional<Unplanned> draw(Choices& choices) {
    constexpr int kMostRanks = 16;
    static const std::vector<const Op*> kOps = ops_with_rules();
    const Op& op = *kOps[choices.option(std::ssize(kOps))];
    Claim claim{&op, {}, {}, draw_split(choices), {}, {}, ""};
    const Sketch call = draw_sketch(op, choices);
    claim.attrs = call.attrs;
    claim.mesh = draw_mesh(choices, 3);
    for (const auto& input : call.inputs) {
      std::optional<Operand>& operand = claim.inputs.emplace_back();
      if (!input) continue;
      operand = Operand{*input, draw_any_placements(choices, *input, claim.mesh)};
      if (split_problem(input->shape, claim.layout(operand->placements))) return std::nullopt;
    }
    claim.outputs.assign(op.outputs.size(), replicated_on(claim.mesh));
    if (rank_count(claim.mesh) > kMostRanks || footprint(claim) > kMostFootprint) return std::nullopt;
    return Unplanned{std::move(claim)};
  }

  InputResult check(uint64_t seed, const Features& features) const {
    static RuleBook book({});
    ValueGenerator generator(claim);
    Case source = generator.fill(seed, Emphasis::ordinary);
    if (try_case(replicated(source), /*generated=*/true).status != Status::passed) return {};
    source.outputs.clear();
    const PlanRequest request = plan_request(source);
    const Plan plain = plan_by_axis(request, book.rules_for(request));
    const Plan cheapest = plan_cheapest(request, book.rules_for(request));
    insist(cheapest.bytes() <= plain.bytes(), "the cheapest plan moves more bytes than the plain one");
    insist(gives_dense_result(source, plain) && gives_dense_result(source, cheapest),
           "a plan gives a wrong result");
    InputResult tried{.checked = true};
    generator.count(tried.coverage);
    features.add_kinds(0, tried.coverage);
    for (const std::string& rule : cheapest.rules) features.add(std::hash<std::string>()(rule));
    return tried;
  }

  std::string text(uint64_t seed) const {
    Case source = ValueGenerator(claim).fill(seed, Emphasis::ordinary);
    source.outputs.clear();
    return to_json(source);
  }

 private:
  static std::vector<const Op*> ops_with_rules() {
    std::vector<const Op*> ops;
    for (const Source& source : Source::catalog()) {
      for (const Rule& rule : source.all_rules()) {
        if (std::find(ops.begin(), ops.end(), rule.op) == ops.end()) ops.push_back(rule.op);
      }
    }
    return ops;
  }

  static Case replicated(Case c) {
    c.mesh = {1};
    c.outputs.assign(c.outputs.size(), {Placement::replicate()});
    for (std::optional<Operand>& input : c.inputs) {
      if (input) input = Operand{input->type, {Placement::replicate()}, input->values};
    }
    return c;
  }
};

}  // namespace

std::unique_ptr<Target> redistribute_target() { return std::make_unique<TapeTarget<Relayout>>(); }
std::unique_ptr<Target> plan_target() { return std::make_unique<TapeTarget<Unplanned>>(); }

}  // namespace spmdcheck::detail
