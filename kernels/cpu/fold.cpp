#include "spmdcheck/kernels/cpu/fold.h"

#include <algorithm>
#include <array>
#include <limits>

#include "spmdcheck/kernels/cpu/moves.h"
#include "spmdcheck/kernels/cpu/numbers.h"

namespace spmdcheck::cpu {
namespace {

using detail::Reduce;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// `none` leaves any total as it is, even the sign of a zero. Integers wrap.
struct Sum {
  static float none(float /*type*/) { return -0.0F; }
  static int64_t none(int64_t /*type*/) { return 0; }
  static float of(float a, float b) { return a + b; }
  static int64_t of(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
};

struct Product {
  static auto none(auto type) { return decltype(type){1}; }
  static float of(float a, float b) { return a * b; }
  static int64_t of(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }
};

// std::max keeps a NaN in its first argument, and needs no branch. The branch for a new NaN is seldom taken.
struct Greatest {
  static float none(float /*type*/) { return -kInfinity; }
  static int64_t none(int64_t /*type*/) { return INT64_MIN; }
  static auto of(auto a, auto b) { return b != b ? b : std::max(a, b); }
};

struct Least {
  static float none(float /*type*/) { return kInfinity; }
  static int64_t none(int64_t /*type*/) { return INT64_MAX; }
  static auto of(auto a, auto b) { return b != b ? b : std::min(a, b); }
};

struct Latest {
  static auto none(auto type) { return type; }
  static auto of(auto /*a*/, auto b) { return b; }
};

template <class Op>
struct Emptied : Latest {
  static auto of(auto a, auto /*b*/) { return Op::none(a); }
};

float divided(float sum, int64_t count) { return sum / static_cast<float>(count); }
int64_t divided(int64_t sum, int64_t count) { return sum / count - (sum % count < 0 ? 1 : 0); }

template <class Total, bool Counts>
struct CellOf {
  Total total;
};

template <class Total>
struct CellOf<Total, true> {
  Total total;
  int64_t count;
};

template <class Value, class Total, class Op, bool Counts>
class FoldOf final : public Fold {
  using Cell = CellOf<Total, Counts>;

 public:
  explicit FoldOf(const Scatter& scatter) : scatter_(scatter), src_(static_cast<Value*>(scatter.src.data)) {}

  void move(const uintptr_t* places, int64_t count, int64_t beside, int64_t stride,
            const Ahead& ahead) override {
    for_places<Cell>(places, count, src_ + beside, stride, ahead, kUpdate);
  }
  int64_t move_line(const Indices& indices, const Window& window, int64_t count, int64_t beside,
                    const Ahead& ahead) override {
    return for_indices<Cell>(indices, window, count, src_ + beside, ahead, kUpdate);
  }
  void move_row(std::byte* cells, int64_t count, int64_t beside, const LaterRow& later) override {
    if (cells != nullptr) for_row(reinterpret_cast<Cell*>(cells), count, src_ + beside, later, kUpdate);
  }
  std::byte* outside() override { return reinterpret_cast<std::byte*>(outside_.data()); }

  std::byte* heat() override {
    if (std::is_base_of_v<Latest, Op>) return nullptr;
    hot_.fill(empty());
    return reinterpret_cast<std::byte*>(hot_.data());
  }
  void cool(std::byte* cell) override {
    for (const Cell& spare : hot_) join(*reinterpret_cast<Cell*>(cell), spare);
  }

  int cell_width() const override { return sizeof(Cell); }
  bool in_place() const override { return !Counts && std::is_same_v<Value, Total>; }

  void clear(std::byte* cells, int64_t count) const override {
    std::fill_n(reinterpret_cast<Cell*>(cells), count, empty());
  }
  void merge(std::byte* cells, const std::byte* others, int64_t count) const override {
    for (int64_t i = 0; i < count; ++i)
      join(reinterpret_cast<Cell*>(cells)[i], reinterpret_cast<const Cell*>(others)[i]);
  }
  void finish(const std::byte* cells, int64_t offset, int64_t count) const override {
    const auto* input = static_cast<const Value*>(scatter_.input.data);
    Value* out = static_cast<Value*>(scatter_.out.data) + offset;
    for (int64_t i = 0; i < count; ++i)
      out[i] =
          result(input == nullptr ? Value{} : input[offset + i], reinterpret_cast<const Cell*>(cells)[i]);
  }

 private:
  static constexpr auto kUpdate = [](Cell& cell, const Value& update) {
    cell.total = Op::of(cell.total, static_cast<Total>(update));
    if constexpr (Counts) ++cell.count;
  };

  static Cell empty() {
    Cell cell{};
    cell.total = Op::none(Total{});
    return cell;
  }

  static void join(Cell& cell, const Cell& other) {
    cell.total = Op::of(cell.total, other.total);
    if constexpr (Counts) cell.count += other.count;
  }

  Value result(Value input, const Cell& cell) const {
    Total total = scatter_.include_self ? Op::of(static_cast<Total>(input), cell.total) : cell.total;
    if constexpr (Counts) {
      if (cell.count == 0) return input;
      if (scatter_.reduce == Reduce::mean)
        total = divided(total, cell.count + (scatter_.include_self ? 1 : 0));
    }
    return static_cast<Value>(total);
  }

  const Scatter& scatter_;
  const Value* src_;
  std::array<Cell, kSpareCells> outside_{};
  std::array<Cell, kSpareCells> hot_{};
};

bool empties_first(const Scatter& scatter) {
  const int dim = scatter.picks.dim;
  return !scatter.include_self && scatter.reduce != Reduce::mean && scatter.out.dtype != DType::bfloat16 &&
         size_along(scatter.picks.index.shape, dim) < size_along(scatter.out.shape, dim);
}

/// Calls `make(op, value)` with the scatter's types.
template <class Make>
std::unique_ptr<Fold> fold_by(const Scatter& scatter, const Make& make) {
  return with_value(scatter.out.dtype, [&](auto value) -> std::unique_ptr<Fold> {
    if (scatter.reduce == Reduce::prod) return make(Product{}, value);
    if (scatter.reduce == Reduce::amax) return make(Greatest{}, value);
    if (scatter.reduce == Reduce::amin) return make(Least{}, value);
    return make(Sum{}, value);
  });
}

}  // namespace

std::unique_ptr<Fold> reducing(const Scatter& scatter) {
  return fold_by(scatter, [&]<class Op, class Value>(Op, Value) -> std::unique_ptr<Fold> {
    using Total = std::conditional_t<std::is_same_v<Value, int64_t>, int64_t, float>;
    if (scatter.reduce == Reduce::mean || (!scatter.include_self && !empties_first(scatter)))
      return std::make_unique<FoldOf<Value, Total, Op, true>>(scatter);
    return std::make_unique<FoldOf<Value, Total, Op, false>>(scatter);
  });
}

std::unique_ptr<Fold> emptying(const Scatter& scatter) {
  if (!empties_first(scatter)) return nullptr;
  return fold_by(scatter, [&]<class Op, class Value>(Op, Value) -> std::unique_ptr<Fold> {
    if constexpr (!std::is_same_v<Value, BFloat16>)
      return std::make_unique<FoldOf<Value, Value, Emptied<Op>, false>>(scatter);
    return nullptr;
  });
}

std::unique_ptr<Fold> replacing(const Scatter& scatter) {
  return with_value(scatter.out.dtype, [&]<class Value>(Value) -> std::unique_ptr<Fold> {
    return std::make_unique<FoldOf<Value, Value, Latest, false>>(scatter);
  });
}

}  // namespace spmdcheck::cpu
