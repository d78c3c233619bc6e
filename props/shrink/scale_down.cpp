// A claim that is too large to run gets a small one in its place, in which the same things are true of the
// sizes.
#include <bit>
#include <map>
#include <set>

#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/props/shrink/shrink.h"

namespace spmdcheck::detail {
namespace {

/// Calls `edit(number, is_mesh)` for each positive number that is, or may stand for, a size.
template <class F>
void edit_numbers(Claim& claim, const F& edit) {
  const auto edit_signed = [&](int64_t& number) {
    // In an attribute, the greatest stand for "to the end".
    if (number > -INT64_MAX && number < INT64_MAX)
      number = (number < 0 ? -1 : 1) * edit(std::abs(number), false);
  };
  const auto edit_factors = [&](Placements& placements) {
    for (Placement& each : placements) {
      if (each.is_strided())
        each = Placement::strided(each.dim(), static_cast<int>(edit(each.factor(), true)))
                   .with_turn(each.turn());
    }
  };
  for (int& ranks : claim.mesh) ranks = static_cast<int>(edit(ranks, true));
  std::ranges::for_each(claim.outputs, edit_factors);
  for (std::optional<Operand>& input : claim.inputs) {
    if (!input) continue;
    for (int64_t& size : input->type.shape) size = edit(size, false);
    edit_factors(input->placements);
  }
  for (const AttrSpec& spec : claim.op->attrs) {
    if (spec.kind != AttrKind::integer && spec.kind != AttrKind::integers &&
        spec.kind != AttrKind::output_shape)
      continue;
    AttrValue value = *claim.attrs.find(spec.name);
    if (auto* number = std::get_if<int64_t>(&value)) edit_signed(*number);
    if (auto* list = std::get_if<Shape>(&value)) std::ranges::for_each(*list, edit_signed);
    claim.attrs.set(spec.name, std::move(value));
  }
}

using Traits = std::vector<int64_t>;

/// Which of the numbers are equal, and which are 0 or 1.
void add_equalities(const std::vector<int64_t>& numbers, Traits& traits) {
  for (const int64_t number : numbers)
    traits.push_back(number < 2 ? -1 - number : std::ranges::find(numbers, number) - numbers.begin());
}

/// On each axis: whether the pieces are uneven, whether one is empty, and which are alike.
void add_cuts(const Claim& claim, std::span<const PlacedShape> tensors, bool minds_ones, Traits& traits) {
  std::array<std::vector<int64_t>, kMaxAxes> first_pieces;
  for (const auto& [shape, placements] : tensors) {
    std::array<std::set<int64_t>, kMaxDims> sizes;
    for (const int axis : cutting_order(placements)) {
      const int dim = placements[axis].dim_in(shape.size());
      if (dim < 0) continue;
      if (sizes[dim].empty()) sizes[dim] = {shape[dim]};
      const int ranks = claim.mesh[axis];
      bool is_even = true;
      for (const int64_t size : std::exchange(sizes[dim], {})) {
        const auto piece = [&](int rank) {
          return piece_size(size, placements[axis], ranks, rank, claim.split);
        };
        for_each_run_of_ranks(ranks, piece, [&](int rank, int /*count*/) { sizes[dim].insert(piece(rank)); });
        is_even &= size % ranks == 0 && size / ranks % placements[axis].factor() == 0;
        traits.push_back(piece(0) == piece(ranks - 1) ? 0 : 1);
      }
      traits.insert(traits.end(), {is_even, sizes[dim].contains(0), sizes[dim].contains(1) && minds_ones});
      first_pieces[axis].push_back(*sizes[dim].rbegin());
    }
  }
  for (const std::vector<int64_t>& pieces : first_pieces) add_equalities(pieces, traits);
}

/// A shard makes some number of blocks of what it is given, and deals each out. Two shards deal alike only if
/// those numbers agree, reckoned in the whole tensor or in the piece that the axes before them leave.
void add_blocks(const Claim& claim, const PlacedShape& tensor, bool regroups, std::vector<int64_t>& in_whole,
                std::vector<int64_t>& in_piece) {
  Shape piece = tensor.shape;
  std::array<int64_t, kMaxDims> ranks_before{};
  ranks_before.fill(1);
  for (const int axis : cutting_order(tensor.placements)) {
    const Placement shard = tensor.placements[axis];
    const int dim = shard.dim_in(piece.size());
    if (dim < 0) continue;
    const auto times_dims_before = [&](const Shape& shape, int64_t blocks) {
      for (int before = 0; regroups && before < dim; ++before)
        blocks = saturated_product(blocks, std::max<int64_t>(shape[before], 1));
      return blocks;
    };
    in_whole.push_back(times_dims_before(tensor.shape, ranks_before[dim] * shard.factor()));
    in_piece.push_back(times_dims_before(piece, shard.factor()));
    ranks_before[dim] *= claim.mesh[axis];
    piece[dim] = piece_size(piece[dim], shard, claim.mesh[axis], 0, claim.split);
  }
}

/// All that a smaller claim must keep. Nothing if the op rejects the claim.
std::optional<Traits> traits_of(const Claim& claim, bool minds_ones) {
  try {
    const std::vector<PlacedShape> tensors = placed_shapes(claim);
    const auto is_shape = [](const AttrSpec& attr) { return attr.kind == AttrKind::output_shape; };
    const bool regroups = std::ranges::any_of(claim.op->attrs, is_shape);
    std::vector<int64_t> numbers;
    std::vector<int64_t> blocks;
    std::vector<int64_t> blocks_in_pieces;
    for (const PlacedShape& tensor : tensors) {
      if (split_problem(tensor.shape, claim.layout(tensor.placements))) return std::nullopt;
      numbers.insert(numbers.end(), tensor.shape.begin(), tensor.shape.end());
      add_blocks(claim, tensor, regroups, blocks, blocks_in_pieces);
    }
    // Where the op regroups, a number of blocks may stand for a dim.
    if (regroups) numbers.insert(numbers.end(), blocks.begin(), blocks.end());
    blocks.insert(blocks.end(), blocks_in_pieces.begin(), blocks_in_pieces.end());
    Traits traits;
    add_equalities(numbers, traits);
    add_equalities(blocks, traits);
    add_cuts(claim, tensors, minds_ones, traits);
    traits.push_back(static_cast<int64_t>(judge_shapes(claim).status));
    return traits;
  } catch (const OpError&) {
    return std::nullopt;
  }
}

/// Equal numbers change together, and sizes keep their order.
class Scaler {
 public:
  /// Numbers up to `most_kept` stay as they are.
  Scaler(Claim claim, int64_t most_kept)
      : claim_(std::move(claim)),
        minds_ones_(!judge_shapes(claim_).failed()),
        traits_(traits_of(claim_, minds_ones_)) {
    std::map<int64_t, bool> found;
    edit_numbers(claim_, [&](int64_t number, bool is_mesh) {
      if (number > most_kept) found[number] |= !is_mesh;
      return number;
    });
    for (const auto& [number, is_size] : found) {
      given_.push_back(number);
      are_sizes_.push_back(is_size);
    }
    now_ = given_;
  }

  void shrink() {
    constexpr int64_t kSmallEnough = 300;
    while (traits_ && tries_left_ > 0) {
      if (divide_together(3) || lower_one()) continue;
      if (stated_footprint(current()) <= kSmallEnough || !(divide_together(kMostTogether) || lower_two()))
        return;
    }
  }

  /// To the next sizes up, so that what was true of the least by chance is so no longer.
  void widen() {
    tries_left_ = kMostTries;
    for (size_t i = now_.size(); i-- > 0;) {
      const int64_t size = now_[i];
      for (int64_t next = size + 1;
           are_sizes_[i] && next <= std::min(given_[i], 3 * size) && !offer_one(i, next);)
        ++next;
    }
  }

  Claim current() const { return with(now_); }

 private:
  static constexpr int kMostTogether = 12;
  static constexpr int64_t kMostTries = 40'000;

  Claim with(const std::vector<int64_t>& numbers) const {
    Claim claim = claim_;
    edit_numbers(claim, [&](int64_t number, bool /*is_mesh*/) {
      const auto found = std::ranges::find(given_, number);
      return found == given_.end() ? number : numbers[found - given_.begin()];
    });
    return claim;
  }

  bool offer(std::vector<int64_t> numbers) {
    int64_t last = 1;
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i] < 2 || numbers[i] > given_[i] ||
          (are_sizes_[i] && std::exchange(last, numbers[i]) >= numbers[i]))
        return false;
    }
    if (--tries_left_ < 0 || traits_of(with(numbers), minds_ones_) != traits_) return false;
    now_ = std::move(numbers);
    return true;
  }

  bool offer_one(size_t i, int64_t number) {
    std::vector<int64_t> numbers = now_;
    numbers[i] = number;
    return offer(std::move(numbers));
  }

  /// Small numbers, those beside a multiple of another number, and fractions of this one.
  bool lower_one() {
    bool is_lower = false;
    for (size_t i = 0; i < now_.size(); ++i) {
      std::set<int64_t> options;
      for (int64_t step = 1; step <= 16; ++step) {
        options.insert(
            {2 * step, 2 * step + 1, now_[i] / 16 * step, now_[i] / 16 * step + 1, now_[i] - step});
        for (const int64_t other : now_) {
          if (other < now_[i] / step)
            options.insert(
                {other * step - 1, other * step, other * step + 1, other * step + now_[i] % other});
        }
      }
      is_lower |= std::any_of(options.begin(), options.lower_bound(now_[i]),
                              [&](int64_t each) { return offer_one(i, each); });
    }
    return is_lower;
  }

  /// For a sum that must stay a sum, or a size that must stay near the number of ranks.
  bool lower_two() {
    for (size_t i = 0; i < now_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        for (int64_t by = std::min(now_[i], now_[j]) - 2; by > 0; by = by * 3 / 4) {
          for (const int64_t times : {1, 2, 3, 4}) {
            std::vector<int64_t> numbers = now_;
            numbers[i] -= saturated_product(by, times);
            numbers[j] -= by;
            if (offer(std::move(numbers))) return true;
          }
        }
      }
    }
    return false;
  }

  /// Takes a common factor out of some numbers, or puts a smaller one in its place. That keeps products.
  bool divide_together(int most) {
    constexpr int64_t kLargestTried = 1 << 12;
    std::set<int64_t, std::greater<>> factors;
    for (int64_t rest : now_) {
      for (int64_t prime = 2; prime < std::min(rest, kLargestTried); ++prime) {
        for (; rest % prime == 0; rest /= prime) factors.insert(prime);
      }
      if (rest > 1) factors.insert(rest);
    }
    bool is_lower = false;
    for (const int64_t factor : factors) {
      std::vector<size_t> multiples;
      for (size_t i = now_.size(); i-- > 0 && multiples.size() < kMostTogether;) {
        if (now_[i] % factor == 0) multiples.push_back(i);
      }
      const unsigned all = (1U << multiples.size()) - 1;
      for (unsigned set = all; set > 0; --set) {
        for (const int64_t instead : {1, 2, 3, 5, 7}) {
          const bool is_tried = instead < factor && (set == all || std::popcount(set) <= most);
          while (is_tried && offer(divided(multiples, set, factor, instead))) is_lower = true;
        }
      }
    }
    return is_lower;
  }

  std::vector<int64_t> divided(const std::vector<size_t>& among, unsigned set, int64_t factor,
                               int64_t instead) const {
    std::vector<int64_t> numbers = now_;
    for (size_t bit = 0; bit < among.size(); ++bit) {
      int64_t& number = numbers[among[bit]];
      if ((set >> bit & 1) != 0) number = number % factor == 0 ? number / factor * instead : 0;
    }
    return numbers;
  }

  Claim claim_;
  /// A piece of one element broadcasts. That no longer matters once the shapes are known to go wrong.
  bool minds_ones_;
  std::optional<Traits> traits_;
  /// The distinct numbers that may change, in rising order, and what each has become.
  std::vector<int64_t> given_;
  std::vector<int64_t> now_;
  /// Otherwise it is only a number of ranks or a factor.
  std::vector<bool> are_sizes_;
  int64_t tries_left_ = kMostTries;
};

}  // namespace

std::vector<Claim> scaled_down(const Claim& claim) {
  constexpr int64_t kSmallNumbers = 8;
  std::vector<Claim> claims;
  const auto add = [&](Claim small, int64_t most_footprint) {
    const auto is_same = [&](const Claim& other) { return to_json(other) == to_json(small); };
    if (std::ranges::none_of(claims, is_same) && can_run(small, most_footprint))
      claims.push_back(std::move(small));
  };
  Scaler least(claim, 1);
  least.shrink();
  add(least.current(), kLargestFootprint);
  least.widen();
  add(least.current(), kLargestFootprint / 16);
  // A small number may matter for what it is, as a factor that equals the number of inputs does.
  Scaler cautious(claim, kSmallNumbers);
  cautious.shrink();
  add(cautious.current(), kLargestFootprint / 16);
  return claims;
}

}  // namespace spmdcheck::detail
