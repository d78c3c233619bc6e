#include <cmath>

#include "spmdcheck/props/generate/values/regions.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {
namespace {

using enum Emphasis;

constexpr std::array<Emphasis, kEmphasisCycle> kCycle = {
    ordinary, some_special, extremes, units,    lone,     attributes, any_special, scaled,
    zeros,    ones,         ordinary, ordinary, ordinary, ordinary,   any_special, ordinary,
    ordinary, some_special, extremes, units,    lone,     attributes, any_special, scaled,
    ordinary, ordinary,     ordinary, ordinary, ordinary, ordinary,   any_special, ordinary};

/// The attributes that values may be compared with. Ordinary values are on both sides of a small integer.
std::vector<double> numbers_among(const Claim& claim) {
  std::vector<double> numbers;
  for (const AttrSpec& spec : claim.op->attrs) {
    const AttrValue* value = claim.attrs.find(spec.name);
    if (const auto* real = std::get_if<double>(value); real != nullptr && std::isfinite(*real))
      numbers.push_back(*real);
    const auto* integer = spec.kind == AttrKind::integer ? std::get_if<int64_t>(value) : nullptr;
    if (integer != nullptr && (*integer < -8 || *integer > 8))
      numbers.push_back(static_cast<double>(*integer));
  }
  return numbers;
}

bool is_replicated(const Placements& placements) {
  return std::ranges::all_of(placements, [](Placement p) { return p.is_replicate(); });
}

}  // namespace

Emphasis emphasis_of(uint64_t seed) { return kCycle[seed % kEmphasisCycle]; }

uint64_t seed_of(Emphasis emphasis, uint64_t random) {
  return seed_at(std::find(kCycle.begin(), kCycle.end(), emphasis) - kCycle.begin(), random);
}

ValueDrawer::ValueDrawer(const Claim& claim, Emphasis emphasis, Rng& rng)
    : claim_(claim), emphasis_(emphasis), rng_(rng) {
  if (emphasis == attributes) attributes_ = numbers_among(claim);
  if (emphasis == attributes && attributes_.empty()) emphasis_ = scaled;
  if (emphasis_ == scaled) {
    // Mostly large, since a bound that an op hides is.
    const int64_t exponent = rng.between(4, rng.percent(50) ? 16 : 36);
    unit_ =
        std::ldexp(1.0, static_cast<int>(emphasis == attributes || rng.percent(50) ? exponent : -exponent));
  } else if (emphasis_ == attributes && rng.percent(70)) {
    const double size = std::abs(rng.one_of(attributes_));
    unit_ = size > 0 ? std::exp2(std::min(std::ceil(std::log2(size)), 500.0)) : 1;
  }
}

double ValueDrawer::limit_for(DType dtype) const {
  if (is_floating(dtype) || claim_.op->copies || (claim_.op->selects && claim_.op->selects(claim_.attrs)))
    return HUGE_VAL;
  return emphasis_ == scaled ? 0x1p10 : 0x1p28;
}

double ValueDrawer::unit_for(DType dtype) const {
  if (dtype == DType::float16) return std::clamp(unit_, 0x1p-10, 0x1p13);
  return is_floating(dtype) ? unit_ : std::clamp(unit_, 1.0, limit_for(dtype));
}

TermStyle ValueDrawer::terms_for(DType dtype) const {
  return {unit_for(dtype), /*apart=*/emphasis_ == extremes || emphasis_ == lone || emphasis_ >= zeros};
}

void ValueDrawer::draw(Tensor& tensor, Domain domain, const Placements& placements) {
  if (tensor.numel() == 0) return;
  const DType dtype = tensor.dtype();
  // A mask that is all alike would hide what the others' values show.
  const Emphasis emphasis = domain == Domain::mask ? ordinary : emphasis_;
  if (emphasis == units) return draw_units(tensor, domain, rng_);
  if (emphasis == extremes) return draw_extremes(tensor, domain, claim_.layout(placements));
  // Among values that are all alike, it would not matter which are masked or ignored.
  if (emphasis == some_special && dtype != DType::boolean) return draw_digits(tensor, domain, rng_);
  if ((emphasis == lone || emphasis >= zeros) && !is_replicated(placements)) {
    const double usual = fitted(emphasis == ones ? 1 : 0, domain, dtype);
    for (int64_t at = 0; at < tensor.numel(); ++at) tensor.set(at, usual);
    if (emphasis == lone)
      tensor.set(edge_or_any(tensor.numel(), rng_), fitted(rng_.percent(50) ? 3 : -3, domain, dtype));
    return;
  }
  // Scaling leaves a zero as it is, and a long tensor mostly has one.
  const bool without_zeros = emphasis == scaled && dtype != DType::boolean && rng_.percent(50);
  (without_zeros ? draw_digits : draw_values)(tensor, domain, rng_);
  if (emphasis == attributes && dtype != DType::boolean) draw_near_attributes(tensor, domain);
  if (emphasis != scaled) return;
  const double unit = unit_for(dtype);
  for (int64_t at = 0; at < tensor.numel(); ++at)
    tensor.set(at, fitted(tensor.get(at) * unit, domain, dtype));
}

void ValueDrawer::draw_extremes(Tensor& tensor, Domain domain, const Layout& layout) {
  draw_digits(tensor, domain, rng_);
  // What every rank has must not outweigh what only one has.
  if (is_replicated(layout.placements)) return;
  const Block piece = Block::of_any_rank(tensor.shape(), layout, rng_);
  for (int64_t i = 0; i < piece.count() && tensor.dtype() != DType::boolean; ++i)
    tensor.set(piece.offset(i), 2 * tensor.get(piece.offset(i)));
  const int64_t first = rng_.below(piece.count());
  const std::array<double, 3> extremes = {0, -21, 20};
  for (int64_t i = 0; i < std::min(std::ssize(extremes), piece.count()); ++i) {
    const double value = extremes[piece.count() < std::ssize(extremes) ? rng_.below(3) : i];
    tensor.set(piece.offset((first + i) % piece.count()), fitted(value, domain, tensor.dtype()));
  }
}

void ValueDrawer::draw_near_attributes(Tensor& tensor, Domain domain) {
  constexpr std::array kFactors = {0.5, 0.75, 1.0, 1.0, 1.25, 2.0, 4.0, -1.0, -2.0};
  const double limit = limit_for(tensor.dtype());
  const int share = rng_.one_of(std::array{50, 100, 100});
  for (int64_t at = 0; at < tensor.numel(); ++at) {
    if (!rng_.percent(share)) continue;
    const double number = std::clamp(rng_.one_of(attributes_), -limit, limit);
    // The step keeps an integer, or anything beside 0, from rounding onto the attribute itself.
    const auto step = static_cast<double>(std::abs(number) >= 1 || number == 0 ? rng_.between(-1, 1) : 0);
    tensor.set(at, fitted(number * rng_.one_of(kFactors) + step, domain, tensor.dtype()));
  }
}

}  // namespace spmdcheck::detail
