#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/props/shrink/shrink.h"

namespace spmdcheck::detail {
namespace {

/// From the simplest. Any other value is less simple than all of them.
constexpr std::array<double, 9> kSimpleValues = {0, 1, 2, -1, 3, -2, 4, 5, -3};

/// A longer tensor is shown by the few elements that differ from the rest.
constexpr int64_t kMostShown = 24;

template <class F>
Tensor tensor_like(const Tensor& model, const F& value_at) {
  Tensor tensor(model.shape(), model.dtype());
  for (int64_t i = 0; i < tensor.numel(); ++i) tensor.set(i, static_cast<double>(value_at(i)));
  return rounded(std::move(tensor));
}

class Simplifier {
 public:
  Simplifier(Case failure, const ValueGenerator& open, const CaseRunner& runner)
      : case_(std::move(failure)),
        open_(open),
        runner_(runner),
        tries_(std::min<int64_t>(runner.value_budget / footprint(case_), 3000)) {}

  Case run() {
    if (tries_ == 0) return std::move(case_);
    status_ = runner_.run(case_, open_.may_skip()).status;
    if (!Outcome{status_}.failed()) return std::move(case_);
    stays_finite_ = runner_.is_plain != nullptr && is_all_finite(case_);
    // Indices go first: what they point at decides which of the other values matter.
    for (bool indices : {true, false}) {
      for (size_t i = 0; i < case_.inputs.size(); ++i) {
        std::optional<Operand>& input = case_.inputs[i];
        if (input && open_.draws(i) && is_index(case_.op->inputs[i].domain) == indices)
          simplify_input(i, *input);
      }
    }
    return std::move(case_);
  }

 private:
  using Put = std::function<bool(const Tensor&)>;

  void simplify_input(size_t i, Operand& input) {
    if (!input.values) return;
    const Domain domain = case_.op->inputs[i].domain;
    if (input.pieces.empty()) {
      simplify(*input.values, domain, open_.lane_dim(i), [&](const Tensor& values) {
        return try_operand(input, {input.type, input.placements, values}, domain);
      });
      return;
    }
    const Layout layout = case_.layout(input.placements);
    for (int rank = rank_count(case_.mesh) - 1; rank >= 0 && tries_ > 0; --rank) {
      if (first_replica(layout, rank) != rank) continue;
      simplify(input.pieces[rank], Domain::any, 0, [&](const Tensor& term) {
        Operand edited = input;
        for (int other = rank; other < std::ssize(edited.pieces); ++other) {
          if (first_replica(layout, other) == rank) edited.pieces[other] = term;
        }
        edited.values = assemble(edited.pieces, layout);
        return try_operand(input, std::move(edited), domain);
      });
    }
  }

  /// All alike tells the reader that a tensor does not matter. Failing that, counting up shows where values
  /// went.
  void simplify(Tensor tensor, Domain domain, int lane_dim, const Put& put) {
    const int64_t first = domain == Domain::positive ? 1 : 0;
    const auto counting_up = [&] { return put(tensor_like(tensor, [&](int64_t at) { return at + first; })); };
    const auto counting_down = [&] {
      return put(tensor_like(tensor, [&](int64_t at) { return tensor.numel() - at; }));
    };
    // Keys that are all alike would suggest that the fault needs ties.
    if (tries_ <= 0 || (domain == Domain::keys && (counting_down() || counting_up()))) return;
    if (put(tensor_like(tensor, [&](int64_t) { return first; }))) return;
    if (is_index(domain)) {
      const Lanes lanes(tensor.shape(), lane_dim);
      if (put(tensor_like(tensor, [&](int64_t at) { return at / lanes.inner % lanes.size; }))) return;
    } else if (runner_.has_sparse_faults && tensor.numel() > kMostShown) {
      flatten(tensor, 0, tensor.numel(), static_cast<double>(first), put);
    } else if (counting_up() || counting_down()) {
      return;
    }
    for (int64_t at = 0; at < tensor.numel() && tries_ > 0; ++at) {
      for (double value : kSimpleValues) {
        if (value == tensor.get(at)) break;
        Tensor edited = tensor;
        edited.set(at, value);
        if (!put(edited)) continue;
        tensor = std::move(edited);
        break;
      }
    }
  }

  /// Sets as much of [begin, end) to `value` as the failure allows, half by half.
  void flatten(Tensor& tensor, int64_t begin, int64_t end, double value, const Put& put) {
    const int64_t middle = (begin + end) / 2;
    for (const auto& [from, to] : {std::pair(begin, middle), std::pair(middle, end)}) {
      if (tries_ <= 0 || end - begin < 2) return;
      Tensor edited = tensor;
      for (int64_t at = from; at < to; ++at) edited.set(at, value);
      if (edited == tensor || put(edited)) {
        tensor = std::move(edited);
      } else {
        flatten(tensor, from, to, value, put);
      }
    }
  }

  /// Puts `edited` in the place of `input` if it is a value that the input may have, and the case still
  /// fails.
  bool try_operand(Operand& input, Operand edited, Domain domain) {
    if (tries_-- <= 0 || !edited.values || !input.values) return false;
    const auto has_negative = [](const Tensor& term) { return first_negative(term) >= 0; };
    if (has_norm(input.placements) ? std::ranges::any_of(edited.pieces, has_negative)
                                   : rounded(*edited.values) != *edited.values)
      return false;
    // Counting up may overflow the dtype.
    if (!is_finite(*edited.values) && is_finite(*input.values)) return false;
    for (int64_t at = 0; domain == Domain::positive && at < edited.values->numel(); ++at) {
      if (edited.values->get(at) <= 0) return false;
    }
    std::swap(input, edited);
    if (runner_.run(case_, open_.may_skip()).status == status_ && (!stays_finite_ || is_all_finite(case_)))
      return true;
    std::swap(input, edited);
    return false;
  }

  Case case_;
  const ValueGenerator& open_;
  const CaseRunner& runner_;
  int64_t tries_;
  Status status_ = Status::passed;
  bool stays_finite_ = false;
};

}  // namespace

Case simplify_values(Case failure, const ValueGenerator& open, const CaseRunner& runner) {
  return Simplifier(std::move(failure), open, runner).run();
}

}  // namespace spmdcheck::detail
