// Judges a kernel's picks by the op's `TieRule`.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "spmdcheck/props/compare/compare.h"

namespace spmdcheck::detail {
namespace {

/// NaN is greatest, and the zeros tie.
bool is_less(const Tensor& a, int64_t i, const Tensor& b, int64_t j) {
  if (!is_floating(a.dtype()) && !is_floating(b.dtype()))
    return a.values<int64_t>()[i] < b.values<int64_t>()[j];
  return a.get(i) < b.get(j) || (std::isnan(b.get(j)) && !std::isnan(a.get(i)));
}

bool are_tied(const Tensor& a, int64_t i, const Tensor& b, int64_t j) {
  return !is_less(a, i, b, j) && !is_less(b, j, a, i);
}

class SelectionJudge {
 public:
  SelectionJudge(const Case& c, const Tensor& input, const Outputs& dense, const Outputs& got)
      : input_(input),
        wanted_(dense.back()),
        indices_(got.back()),
        values_(got.size() > 1 ? got.data() : nullptr),
        from_(input_.shape(), wrap_dim(c.attrs.get<int64_t>("dim"), input_.ndim())),
        to_(wanted_.shape(), wrap_dim(c.attrs.get<int64_t>("dim"), input_.ndim())),
        op_(*c.op),
        rule_(op_.ties(c.attrs)),
        signed_zero_(!has_partial(c.outputs[0]) && !has_partial(c.inputs[0].value_or(Operand{}).placements)) {
  }

  Outcome outcome() {
    Outcome fault;
    for (lane_ = 0; lane_ < to_.count() && to_.size > 0 && !fault.failed(); ++lane_) fault = lane_fault();
    return fault;
  }

 private:
  int64_t slot(int64_t i) const { return to_.start(lane_) + i * to_.inner; }
  /// Where in the input a slot's index points.
  int64_t source(const Tensor& indices, int64_t i) const {
    return from_.start(lane_) + static_cast<int64_t>(indices.get(slot(i))) * from_.inner;
  }
  const std::string& name_of(const Tensor& output) const {
    return &output == &indices_ ? op_.outputs.back() : op_.outputs[0];
  }

  std::string slot_text(const Tensor& output, int64_t i) const {
    return element_name(name_of(output), output.shape(), slot(i)) + " is " + exact_element(output, slot(i));
  }

  /// `rest` follows the slot's name and value.
  Outcome wrong(const Tensor& output, int64_t i, const std::string& rest) const {
    return {Status::wrong_values, slot_text(output, i) + rest, -1, Element{name_of(output), slot(i)}};
  }
  std::string input_text(int64_t at) const {
    return element_name(op_.inputs[0].name, input_.shape(), at) + " is " + exact_element(input_, at);
  }

  Outcome lane_fault() const {
    for (int64_t i = 0; i < to_.size && rule_.sorted && values_ != nullptr; ++i) {
      if (!are_tied(*values_, slot(i), input_, source(wanted_, i)))
        return wrong(*values_, i, " and should be " + exact_element(input_, source(wanted_, i)));
    }
    std::vector<bool> taken(from_.size);
    for (int64_t i = 0; i < to_.size; ++i) {
      const double index = indices_.get(slot(i));
      if (index < 0 || index >= static_cast<double>(from_.size) || index != std::floor(index))
        return wrong(indices_, i, fmt::format(", and must be from 0 to {}", from_.size - 1));
      if (Outcome fault = pair_fault(i); fault.failed()) return fault;
      if (taken[static_cast<size_t>(index)]) return wrong(indices_, i, ", which its lane has already");
      taken[static_cast<size_t>(index)] = true;
    }
    return order_fault();
  }

  Outcome pair_fault(int64_t i) const {
    const int64_t at = source(indices_, i);
    if (values_ == nullptr) return {};
    const bool other_zero = signed_zero_ && input_.get(at) == 0 &&
                            std::signbit(input_.get(at)) != std::signbit(values_->get(slot(i)));
    if (are_tied(*values_, slot(i), input_, at) && !other_zero) return {};
    return wrong(indices_, i, " and " + slot_text(*values_, i) + ", but " + input_text(at));
  }

  /// The slots of a lane, by the keys that they pick if any order will do.
  std::vector<int64_t> order_of(const Tensor& indices) const {
    std::vector<int64_t> order(to_.size);
    std::iota(order.begin(), order.end(), 0);
    if (rule_.sorted) return order;
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return is_less(input_, source(indices, a), input_, source(indices, b));
    });
    return order;
  }

  Outcome order_fault() const {
    const std::vector<int64_t> got = order_of(indices_);
    const std::vector<int64_t> wanted = order_of(wanted_);
    for (int64_t i = 0; i < to_.size; ++i) {
      const int64_t picked = source(indices_, got[i]);
      const int64_t right = source(wanted_, wanted[i]);
      if (picked == right) continue;
      const bool tied = are_tied(input_, picked, input_, right);
      if (tied && !rule_.stable) continue;
      return wrong(indices_, got[i],
                   fmt::format(" and should be {}: {}", exact_element(wanted_, slot(wanted[i])),
                               tied ? "a stable sort keeps equal keys in their order"
                                    : input_text(picked) + ", and " + input_text(right)));
    }
    return {};
  }

  const Tensor& input_;
  const Tensor& wanted_;
  const Tensor& indices_;
  const Tensor* values_;
  Lanes from_;
  Lanes to_;
  const Op& op_;
  TieRule rule_;
  bool signed_zero_;
  int64_t lane_ = 0;
};

}  // namespace

Outcome accept_selection(const Case& c, const Outputs& dense, const Outputs& got) {
  const std::optional<Operand>& input = c.inputs[0];
  return input && input->values ? SelectionJudge(c, *input->values, dense, got).outcome() : Outcome{};
}

}  // namespace spmdcheck::detail
