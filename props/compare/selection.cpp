// topk, sort and argsort may return other tied indices unless `stable`, and any order unless `sorted`.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "spmdcheck/props/compare/acceptance.h"
#include "spmdcheck/props/compare/exact_text.h"

namespace spmdcheck::detail {
namespace {

/// NaN is greatest, and the zeros tie.
bool is_less(const Tensor& a, int64_t i, const Tensor& b, int64_t j) {
  if (!is_floating(a.dtype()) && !is_floating(b.dtype()))
    return a.values<int64_t>()[i] < b.values<int64_t>()[j];
  return a.get(i) < b.get(j) || (std::isnan(b.get(j)) && !std::isnan(a.get(i)));
}

bool ties(const Tensor& a, int64_t i, const Tensor& b, int64_t j) {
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
        sorted_(c.op->name != "topk" || c.attrs.get<bool>("sorted")),
        stable_(c.op->name != "topk" && c.attrs.get<bool>("stable")),
        signed_zero_(!has_partial(c.outputs[0]) && !has_partial(c.inputs[0].value_or(Operand{}).placements)) {
  }

  std::string fault() {
    std::string fault;
    for (lane_ = 0; lane_ < to_.count() && to_.size > 0 && fault.empty(); ++lane_) {
      fault = lane_fault();
    }
    return fault;
  }

 private:
  int64_t slot(int64_t i) const { return to_.start(lane_) + i * to_.inner; }
  /// Where in the input a slot's index points.
  int64_t source(const Tensor& indices, int64_t i) const {
    return from_.start(lane_) + static_cast<int64_t>(indices.get(slot(i))) * from_.inner;
  }
  std::string slot_text(const char* name, const Tensor& tensor, int64_t i) const {
    return element_name(name, tensor.shape(), slot(i)) + " is " + exact_element(tensor, slot(i));
  }
  std::string input_text(int64_t at) const {
    return element_name("input", input_.shape(), at) + " is " + exact_element(input_, at);
  }

  std::string lane_fault() const {
    for (int64_t i = 0; i < to_.size && sorted_ && values_ != nullptr; ++i) {
      if (!ties(*values_, slot(i), input_, source(wanted_, i)))
        return slot_text("values", *values_, i) + " and should be " +
               exact_element(input_, source(wanted_, i));
    }
    std::vector<bool> taken(from_.size);
    for (int64_t i = 0; i < to_.size; ++i) {
      const double index = indices_.get(slot(i));
      if (index < 0 || index >= static_cast<double>(from_.size) || index != std::floor(index))
        return fmt::format("{}, and must be from 0 to {}", slot_text("indices", indices_, i), from_.size - 1);
      if (std::string fault = pair_fault(i); !fault.empty()) return fault;
      if (taken[static_cast<size_t>(index)])
        return slot_text("indices", indices_, i) + ", which its lane has already";
      taken[static_cast<size_t>(index)] = true;
    }
    return order_fault();
  }

  std::string pair_fault(int64_t i) const {
    const int64_t at = source(indices_, i);
    if (values_ == nullptr) return "";
    const bool other_zero = signed_zero_ && input_.get(at) == 0 &&
                            std::signbit(input_.get(at)) != std::signbit(values_->get(slot(i)));
    if (ties(*values_, slot(i), input_, at) && !other_zero) return "";
    return slot_text("indices", indices_, i) + " and " + slot_text("values", *values_, i) + ", but " +
           input_text(at);
  }

  /// The slots of a lane, by the keys that they pick if any order will do.
  std::vector<int64_t> order_of(const Tensor& indices) const {
    std::vector<int64_t> order(to_.size);
    std::iota(order.begin(), order.end(), 0);
    if (sorted_) return order;
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return is_less(input_, source(indices, a), input_, source(indices, b));
    });
    return order;
  }

  std::string order_fault() const {
    const std::vector<int64_t> got = order_of(indices_);
    const std::vector<int64_t> wanted = order_of(wanted_);
    for (int64_t i = 0; i < to_.size; ++i) {
      const int64_t picked = source(indices_, got[i]);
      const int64_t right = source(wanted_, wanted[i]);
      if (picked == right) continue;
      const bool tied = ties(input_, picked, input_, right);
      if (tied && !stable_) continue;
      return fmt::format("{} and should be {}: {}", slot_text("indices", indices_, got[i]),
                         exact_element(wanted_, slot(wanted[i])),
                         tied ? "a stable sort keeps equal keys in their order"
                              : input_text(picked) + ", and " + input_text(right));
    }
    return "";
  }

  const Tensor& input_;
  const Tensor& wanted_;
  const Tensor& indices_;
  const Tensor* values_;
  Lanes from_;
  Lanes to_;
  bool sorted_;
  bool stable_;
  bool signed_zero_;
  int64_t lane_ = 0;
};

}  // namespace

std::optional<std::string> selection_fault(const Case& c, const Outputs& dense, const Outputs& got) {
  if (c.op->name != "topk" && c.op->name != "sort" && c.op->name != "argsort") return std::nullopt;
  const std::optional<Operand>& input = c.inputs[0];
  if (!input || !input->values) return std::nullopt;
  return SelectionJudge(c, *input->values, dense, got).fault();
}

}  // namespace spmdcheck::detail
