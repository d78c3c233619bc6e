// Lets a Python function draw from Choices, and shrinks the tape of what it drew.
#include <memory>
#include <set>

#include "convert.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::python {
namespace {

/// A real framework takes milliseconds a case, so none is spent on large tensors.
constexpr int64_t kMostDims = 5;
constexpr int64_t kMostExtent = 13;
constexpr int kStepsPerSection = 1000;

/// A part of a tape with step numbers of its own, so that how much one part draws does not move the next.
class Section final : public Choices {
 public:
  Section(Replay& tape, int number) : tape_(tape), first_step_(number * kStepsPerSection) {}

  int64_t pick(const Choice& asked) override {
    Choice choice = asked;
    choice.step += first_step_;
    if (is_extent(choice) || choice.kind == ChoiceKind::ndim)
      choice.hi = std::clamp(choice.kind == ChoiceKind::ndim ? kMostDims : kMostExtent, choice.lo, choice.hi);
    return tape_.pick(choice);
  }

 private:
  Replay& tape_;
  int first_step_;
};

/// What Python holds. It may outlive the choices.
struct Handle {
  Choices* choices = nullptr;
  /// Null unless a tape is being read.
  Replay* tape = nullptr;
  std::unique_ptr<Section> section = nullptr;

  Choices* operator->() const {
    if (choices == nullptr)
      throw InputError("choices can be drawn only inside the function that is given them");
    return choices;
  }
  void enter(int number) {
    if (tape == nullptr) throw InputError("only a tape has sections");
    section = std::make_unique<Section>(*tape, number);
    choices = section.get();
  }
};

nb::object call_with(nb::handle draw, Handle handle) {
  const nb::object object = nb::cast(std::move(handle), nb::rv_policy::move);
  const auto expire = [](Handle* held) { *held = {}; };
  const std::unique_ptr<Handle, decltype(expire)> guard(nb::inst_ptr<Handle>(object), expire);
  return draw(object);
}

// A placement takes three choices: its kind, a dim, and a reduction or a factor. The kinds are weighted by
// their ranges.
constexpr int64_t kLikeLead = 2;
constexpr int64_t kShard = 4;
constexpr int64_t kStrided = 8;
constexpr int64_t kPartial = 9;
constexpr int64_t kKinds = 12;
constexpr std::array kWeightedReductions = {Reduction::sum, Reduction::sum, Reduction::sum,  Reduction::avg,
                                            Reduction::max, Reduction::min, Reduction::prod, Reduction::norm};

/// Inputs that are placed alike need no redistribution, so they are what reaches most of an op's rules.
Placement draw_placement(Choices& choices, const TensorType& type, const Placement* lead) {
  const int64_t kind = choices.option(kKinds);
  Placement placement = Placement::shard(choices.dim_of(type.shape));
  const int64_t third = choices.option(std::ssize(kWeightedReductions));
  if (kind == kStrided) placement = Placement::strided(placement.dim(), third < 6 ? 2 : 3);
  if (kind < kLikeLead) return {};
  if (kind < kShard && lead != nullptr) placement = *lead;
  if (kind >= kPartial) placement = Placement::partial(kWeightedReductions[third]);
  return placement.fits(type.dtype) && placement.fits(type.shape.size()) ? placement : Placement();
}

struct PythonTape {
  Tape steps;

  /// Whatever the tape lacks comes from `seed`, or is the simplest.
  std::pair<PythonTape, nb::object> read(nb::handle draw, std::optional<uint64_t> seed) const {
    PythonTape taken;
    RandomChoices fresh(seed.value_or(0));
    Replay replay(steps, taken.steps, {}, seed ? &fresh : nullptr);
    Handle handle{.tape = &replay};
    handle.enter(0);
    nb::object drawn = call_with(draw, std::move(handle));
    return {std::move(taken), std::move(drawn)};
  }

  /// With these values for its first steps.
  PythonTape with_values(const std::vector<int64_t>& values) const {
    PythonTape edited = *this;
    for (size_t at = 0; at < std::min(values.size(), steps.size()); ++at) edited.steps[at].value = values[at];
    return edited;
  }

  /// With every placement that `section` draws fixed.
  PythonTape placed(int section, const std::string& text) const {
    const Placement placement = placements_from(nb::make_tuple(text))[0];
    const auto* reduction =
        std::find(kWeightedReductions.begin(), kWeightedReductions.end(), placement.reduction());
    const std::array<int64_t, 3> values = {
        placement.is_partial()   ? kPartial
        : placement.is_strided() ? kStrided
        : placement.is_shard()   ? kShard
                                 : 0,
        placement.dim(), placement.factor() == 3 ? 6 : reduction - kWeightedReductions.begin()};
    PythonTape edited = *this;
    for (Step& step : edited.steps) {
      if (step.choice.step / kStepsPerSection == section)
        step.value = values[step.choice.step % kStepsPerSection % values.size()];
    }
    return edited;
  }
};

/// Every size at most `most`: one step in place of dozens, where it works.
Tape squeezed(Tape tape, int64_t most) {
  for (Step& step : tape) step.value = is_extent(step.choice) ? std::min(step.value, most) : step.value;
  return tape;
}

/// `draw` gives None or a case with a `cost` and a `key`. `fails` gives True, False, or None to stop.
PythonTape shrink(PythonTape best, const nb::callable& draw, const nb::callable& fails) {
  const auto cost_of = [](const PythonTape& tape, nb::handle drawn) {
    return std::pair(nb::cast<std::vector<int64_t>>(drawn.attr("cost")), complexity(tape.steps));
  };
  const nb::object first = best.read(draw, {}).second;
  auto cost = cost_of(best, first);
  auto key = nb::cast<std::string>(first.attr("key"));
  std::set<std::string> tried = {key};
  bool stopped = false;
  const auto offer = [&](const Tape& steps) {
    auto [tape, drawn] = PythonTape{steps}.read(draw, {});
    if (drawn.is_none() || cost_of(tape, drawn) >= cost) return false;
    if (const auto next = nb::cast<std::string>(drawn.attr("key")); next != key) {
      if (!tried.insert(next).second) return false;
      const nb::object answer = fails(drawn);
      stopped = answer.is_none();
      if (stopped || !nb::cast<bool>(answer)) return false;
      key = next;
    }
    cost = cost_of(tape, drawn);
    best = std::move(tape);
    return true;
  };
  for (int64_t most = 2; most <= 4 && !stopped && !offer(squeezed(best.steps, most)); ++most) {
  }
  // After a success it goes on from the same place, since the edits before it have just failed.
  std::vector<Tape> tapes = simpler_tapes(best.steps);
  for (size_t at = 0, misses = 0; misses < tapes.size() && !stopped;) {
    at %= tapes.size();
    if (offer(tapes[at])) {
      tapes = simpler_tapes(best.steps);
      misses = 0;
    } else {
      ++at, ++misses;
    }
  }
  return best;
}

}  // namespace

nb::object call_with_choices(nb::handle draw, Choices& choices) { return call_with(draw, {&choices}); }

void bind_choices(nb::module_& module) {
  nb::class_<Handle>(module, "Choices")
      .def("section", &Handle::enter)
      .def("rarely", [](Handle& self) { return self->rarely(); })
      .def("option", [](Handle& self, int64_t count) { return self->option(count); })
      .def("integer", [](Handle& self, int32_t lo, int32_t hi) { return self->integer(lo, hi); })
      .def("count", [](Handle& self, int64_t most) { return self->count(most); })
      .def("size", [](Handle& self, int64_t least) { return self->size(least); })
      .def("shape", [](Handle& self, int least, int most) { return to_python(self->shape(least, most)); })
      .def("dim_of", [](Handle& self, nb::handle shape) { return self->dim_of(shape_from(shape)); })
      .def("sketch",
           [](Handle& self, const std::string& op) {
             const Sketch sketch = draw_sketch(op_named(op), *self.operator->());
             return nb::make_tuple(tuple_of(sketch.inputs), to_python(sketch.attrs));
           })
      .def("placements", [](Handle& self, nb::handle type, int axes, nb::handle lead) {
        const Placements leads = placements_from(lead);
        nb::list drawn;
        for (int axis = 0; axis < axes; ++axis) {
          const Placement* like = axis < leads.size() ? &leads[axis] : nullptr;
          drawn.append(to_python(draw_placement(*self.operator->(), type_from(type), like)));
        }
        return nb::tuple(drawn);
      });
  nb::class_<PythonTape>(module, "Tape")
      .def(nb::init<>())
      .def("read", &PythonTape::read, nb::arg("draw"), nb::arg("seed") = nb::none())
      .def("with_values", &PythonTape::with_values)
      .def("placed", &PythonTape::placed)
      .def("shrink", shrink);
}

}  // namespace spmdcheck::python
