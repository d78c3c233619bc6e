#include <map>
#include <tuple>

#include "spmdcheck/rules/plan/plan.h"

namespace spmdcheck::detail {
namespace {

/// Rules for the first axes of the mesh, and the placements that they give, with dims wrapped.
struct Prefix {
  AxisRules axes;
  std::vector<Placements> inputs;
  std::vector<Placements> outputs;
  std::vector<int> kernel_axes;
};

/// What breaks a tie in bytes: inputs' placements changed, then inputs' that are not R, then outputs'.
using Preference = std::tuple<int, int, int>;

class Planner {
 public:
  Planner(const PlanRequest& request, std::span<const Rule> rules)
      : source_(request.source),
        output_shapes_(request.output_shapes),
        kernel_(request.kernel),
        rules_(rules),
        replicate_(make_rule(*source_.op)),
        call_(sketch_of(source_)),
        factors_(factors_for(source_)),
        routes_(source_.inputs.size()) {
    for (size_t i = 0; i < source_.inputs.size(); ++i) {
      std::optional<Operand>& input = source_.inputs[i];
      if (!input) continue;
      input->placements = with_wrapped_dims(input->placements, input->type.shape.size());
      present_.push_back({i, &*input});
    }
    // Guards are verified on shapes that are spelt out, with no -1.
    for (const AttrSpec& attr : source_.op->attrs) {
      if (attr.kind == AttrKind::output_shape) call_.attrs.set(attr.name, output_shapes_[0]);
    }
  }

  Plan by_axis() {
    Prefix chosen;
    while (chosen.axes.size() < source_.mesh.size()) {
      std::vector<Prefix> options = extensions(chosen);
      const auto cost = [&](const Prefix& option) {
        return std::pair(bytes_along(option), preference(option));
      };
      chosen = *std::min_element(options.begin(), options.end(),
                                 [&](const Prefix& a, const Prefix& b) { return cost(a) < cost(b); });
    }
    std::optional<Plan> plan = complete(chosen);
    if (!plan) throw std::logic_error("the planner chose placements that cannot be reached");
    best_cost_ = {plan->bytes(), false, preference(chosen)};
    return std::move(*plan);
  }

  Plan cheapest() {
    Plan best = by_axis();
    direct_ = true;
    routes_.assign(routes_.size(), {});
    if (kernel_) kernel_rules_ = kernel_->rules();
    if (best.bytes() > 0) search({}, best);
    return best;
  }

 private:
  struct Input {
    size_t position;
    const Operand* operand;
  };

  /// The distinct ways to go on along the next axis. Replicating is always one of them.
  std::vector<Prefix> extensions(const Prefix& prefix) const {
    std::vector<Prefix> options;
    const auto add = [&](const Rule& rule, bool of_kernel) {
      for_each_use(
          rule, prefix.axes, source_.mesh[prefix.axes.size()], call_, source_.split,
          [&](const AxisRules& axes, const Binding& binding) {
            Prefix option{axes, binding.inputs, binding.outputs, prefix.kernel_axes};
            if (of_kernel) option.kernel_axes.push_back(prefix.axes.size());
            const auto same = [&](const Prefix& other) {
              return other.inputs == option.inputs && other.outputs == option.outputs;
            };
            if (wrap_and_vet(option) && std::ranges::none_of(options, same))
              options.push_back(std::move(option));
          },
          factors_);
    };
    add(replicate_, false);
    for (const Rule& rule : rules_) add(rule, false);
    for (const Rule& rule : kernel_rules_) add(rule, true);
    return options;
  }

  /// False if it needs a Partial that is not there to keep, or an output has no such split.
  bool wrap_and_vet(Prefix& option) const {
    const int axis = option.axes.size() - 1;
    for (size_t i = 0; i < option.inputs.size(); ++i) {
      if (!source_.inputs[i]) option.inputs[i] = {};
    }
    for (const auto& [i, input] : present_) {
      const Placements& target = option.inputs[i] =
          with_wrapped_dims(option.inputs[i], input->type.shape.size());
      if (!target[axis].is_partial()) continue;
      if (target[axis] != input->placements[axis]) return false;
      for (int outer = 0; outer < axis; ++outer) {
        if (target[outer] != input->placements[outer] &&
            blocks(target[axis], axis, input->placements[outer], outer))
          return false;
      }
    }
    Mesh mesh;
    for (const AxisRule& each : option.axes) mesh.push_back(each.ranks);
    for (size_t o = 0; o < option.outputs.size(); ++o) {
      if (layout_problem(output_shapes_[o], {mesh, option.outputs[o], source_.split})) return false;
      option.outputs[o] = with_wrapped_dims(option.outputs[o], output_shapes_[o].size());
    }
    return true;
  }

  /// Along the latest axis, with the earlier ones at their targets and the later ones at their sources.
  int64_t bytes_along(const Prefix& option) const {
    const int axis = option.axes.size() - 1;
    int64_t bytes = 0;
    for (const auto& [i, input] : present_) {
      if (option.inputs[i][axis] == input->placements[axis]) continue;
      Layout layout = source_.layout(input->placements);
      std::copy_n(option.inputs[i].begin(), axis, layout.placements.begin());
      bytes = saturated_sum(
          bytes, bytes_to_move(input->type.shape, input->type.dtype, layout, axis, Placement::replicate()));
    }
    return bytes;
  }

  Preference preference(const Prefix& option) const {
    const auto spread = [](const Placements& placements) {
      return static_cast<int>(
          std::ranges::count_if(placements, [](Placement p) { return !p.is_replicate(); }));
    };
    auto [changed, inputs, outputs] = Preference{};
    for (const auto& [i, input] : present_) {
      for (int axis = 0; axis < option.axes.size(); ++axis)
        changed += option.inputs[i][axis] != input->placements[axis] ? 1 : 0;
      inputs += spread(option.inputs[i]);
    }
    for (const Placements& output : option.outputs) outputs += spread(output);
    return {changed, inputs, outputs};
  }

  std::optional<Plan> complete(const Prefix& choice) {
    Plan plan{source_, std::vector<Route>(source_.inputs.size()), {}, !choice.kernel_axes.empty()};
    plan.claim.outputs = choice.outputs;
    for (const auto& [i, input] : present_) {
      const auto [known, is_new] = routes_[i].try_emplace(to_string(choice.inputs[i]));
      std::optional<Route>& route = known->second;
      if (is_new) {
        route = cheapest_route(input->type.shape, input->type.dtype, source_.layout(input->placements),
                               choice.inputs[i], direct_);
      }
      if (!route) return std::nullopt;
      plan.routes[i] = *route;
      if (!route->moves.empty()) plan.claim.inputs[i] = Operand{input->type, choice.inputs[i], input->values};
    }
    for (const AxisRule& axis : choice.axes) plan.rules.push_back(axis.rule->text);
    if (kernel_ && plan.needs_kernel)
      plan.kernel_traffic = kernel_->traffic(choice.inputs[0], choice.outputs[0], choice.kernel_axes);
    return plan;
  }

  void search(const Prefix& prefix, Plan& best) {
    if (prefix.axes.size() < source_.mesh.size()) {
      for (const Prefix& option : extensions(prefix)) search(option, best);
    } else if (std::optional<Plan> plan = complete(prefix)) {
      const std::tuple cost(plan->bytes(), plan->needs_kernel, preference(prefix));
      if (cost >= best_cost_) return;
      best_cost_ = cost;
      best = std::move(*plan);
    }
  }

  Claim source_;
  const std::vector<Shape>& output_shapes_;
  const std::optional<ShardedKernel>& kernel_;
  std::span<const Rule> rules_;
  Rule replicate_;
  std::vector<Rule> kernel_rules_;
  Sketch call_;
  std::vector<int64_t> factors_;
  std::vector<Input> present_;
  bool direct_ = false;
  /// For each input, by target.
  std::vector<std::map<std::string, std::optional<Route>>> routes_;
  std::tuple<int64_t, bool, Preference> best_cost_;
};

}  // namespace

int64_t Plan::bytes() const {
  int64_t total = 0;
  for (const Route& route : routes) total = saturated_sum(total, route.bytes);
  for (const Collective& collective : kernel_traffic) total = saturated_sum(total, collective.bytes);
  return total;
}

Plan plan_by_axis(const PlanRequest& request, std::span<const Rule> rules) {
  return Planner(request, rules).by_axis();
}

Plan plan_cheapest(const PlanRequest& request, std::span<const Rule> rules) {
  return Planner(request, rules).cheapest();
}

}  // namespace spmdcheck::detail
