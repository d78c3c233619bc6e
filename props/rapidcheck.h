#pragma once

#include <rapidcheck.h>

#include <ostream>

#include "spmdcheck/props/drivers.h"
#include "spmdcheck/props/generator.h"

namespace spmdcheck {

// How RapidCheck shows a counterexample.
// NOLINTBEGIN(readability-identifier-naming)
inline void showValue(const Shape& shape, std::ostream& out) { out << to_string(shape); }
inline void showValue(const Mesh& mesh, std::ostream& out) { out << to_string(mesh); }
inline void showValue(const Placements& placements, std::ostream& out) { out << to_string(placements); }
inline void showValue(DType dtype, std::ostream& out) { out << name_of(dtype); }
inline void showValue(Split split, std::ostream& out) { out << name_of(split); }
inline void showValue(const Tensor& tensor, std::ostream& out) {
  out << name_of(tensor.dtype()) << ' ' << to_string(tensor);
}
inline void showValue(const Case& c, std::ostream& out) { out << to_json(c); }
// NOLINTEND(readability-identifier-naming)

namespace gen {

/// A seed, which is not shrunk. Values are expanded from one, since RapidCheck is slow at drawing many.
inline rc::Gen<uint64_t> seeds() {
  return [](rc::Random random, int /*size*/) { return rc::shrinkable::just<uint64_t>(random.next()); };
}

namespace detail {

/// Each choice is a RapidCheck value that shrinks towards the simplest. For use inside rc::gen::exec.
class RapidChoices final : public Choices {
 public:
  int64_t pick(const Choice& choice) override {
    const auto towards = [simplest = choice.simplest](int64_t value) {
      return rc::shrink::towards(value, simplest);
    };
    return std::clamp(*rc::gen::shrink(rc::gen::just(random_.pick(choice)), towards), choice.lo, choice.hi);
  }

 private:
  RandomChoices random_{*seeds()};
};

}  // namespace detail

/// Lets RapidCheck drive and shrink anything that is drawn from Choices, such as an op's generator.
template <class Draw>
auto from_choices(Draw draw) {
  return rc::gen::exec([draw] {
    detail::RapidChoices choices;
    return draw(static_cast<Choices&>(choices));
  });
}

inline rc::Gen<Shape> shapes(int min_ndim = 0, int max_ndim = kMaxDims) {
  return from_choices([=](Choices& choices) { return choices.shape(min_ndim, max_ndim); });
}

inline rc::Gen<DType> dtypes() {
  return from_choices([](Choices& choices) { return choices.dtype(); });
}

inline rc::Gen<Tensor> tensors() {
  return from_choices(
      [](Choices& choices) { return random_tensor({choices.shape(), choices.dtype()}, *seeds()); });
}

inline rc::Gen<Mesh> meshes(int max_axes = kMaxAxes) {
  return from_choices([=](Choices& choices) { return draw_mesh(choices, max_axes); });
}

/// Placements that a tensor of this type can be split by.
inline rc::Gen<Placements> placements(const TensorType& type, const Mesh& mesh) {
  return from_choices([=](Choices& choices) { return draw_placements(choices, type, mesh); });
}

/// Cases that the rule applies to, on each of `axes` mesh axes. They shrink without leaving the guard.
/// Build it once, outside the property: that is when the guard is explored.
inline rc::Gen<Case> cases(std::string_view rule, int axes = 1, Split split = Split::chunk) {
  using Sample = CaseGenerator::Sample;
  const rc::Gen<Sample> samples =
      rc::gen::map(seeds(), [generator = CaseGenerator(rule, axes, split)](uint64_t seed) {
        const std::optional<Sample> sample = generator.search(seed);
        if (!sample) throw rc::GenerationFailure("no case was found that the rule applies to");
        return *sample;
      });
  return rc::gen::map(
      rc::gen::shrink(samples, [](const Sample& sample) { return rc::seq::fromContainer(sample.simpler()); }),
      [](const Sample& sample) { return sample.get(); });
}

}  // namespace gen
}  // namespace spmdcheck
