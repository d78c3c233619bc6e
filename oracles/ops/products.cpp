// Matrix products.

#include <fmt/core.h>

#include <Eigen/Core>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// [m, k] times [k, n].
struct Sizes {
  int64_t m;
  int64_t k;
  int64_t n;
};

// out += a @ b, as a sum of outer products, so that each element adds up its terms in order. Eigen's own
// product keeps several partial sums, and a tolerance measured on that is too tight for a kernel that keeps
// one.
template <class T>
void multiply(const T* a, const T* b, T* out, Sizes sizes) {
  using Matrix = Eigen::Matrix<Ring<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  // A band of the result stays in the cache while all of b passes over it.
  constexpr int64_t kBand = 16;
  const auto [m, k, n] = sizes;
  const Eigen::Map<const Matrix> right(reinterpret_cast<const Ring<T>*>(b), k, n);
  for (int64_t i = 0; i < m; i += kBand) {
    const Eigen::Map<const Matrix> left(reinterpret_cast<const Ring<T>*>(a + i * k), std::min(kBand, m - i),
                                        k);
    Eigen::Map<Matrix> band(reinterpret_cast<Ring<T>*>(out + i * n), left.rows(), n);
    for (int64_t p = 0; p < k; ++p) band.noalias() += left.col(p) * right.row(p);
  }
}

Shape batch_of(const Shape& operand) { return dims_between(operand, 0, operand.size() - 2); }

/// A 1-D operand is a row on the left and a column on the right, and leaves no dim in the result.
Sizes sizes_of(const Shape& a, const Shape& b) {
  return {a.size() > 1 ? a[a.size() - 2] : 1, a.back(), b.size() > 1 ? b.back() : 1};
}

TensorType product_type(const TensorType& a, const TensorType& b) {
  require_not_bool(a, "each operand");
  require_dtype(b, "the right operand", a.dtype, "the left");
  const Sizes sizes = sizes_of(a.shape, b.shape);
  if (b.shape[std::max(b.ndim() - 2, 0)] != sizes.k)
    throw OpError(
        fmt::format("shapes {} and {} cannot be multiplied", to_string(a.shape), to_string(b.shape)));
  Shape shape = broadcast(batch_of(a.shape), batch_of(b.shape));
  if (a.ndim() > 1) shape.push_back(sizes.m);
  if (b.ndim() > 1) shape.push_back(sizes.n);
  return {shape, a.dtype};
}

/// For each matrix of the broadcast batch, its position among the operand's own.
Tensor batch_positions(const Tensor& operand, const Shape& batch) {
  Tensor own(batch_of(operand.shape()), DType::int64);
  for (int64_t i = 0; i < own.numel(); ++i) own.values<int64_t>()[i] = i;
  return Conformed(own, {batch, DType::int64}).tensor();
}

/// Of the last two inputs.
void product(const OpCall& call, Outputs& out) {
  const Tensor& a = call.input(call.inputs().size() - 2);
  const Tensor& b = call.input(call.inputs().size() - 1);
  if (out[0].numel() == 0) return;
  const Sizes sizes = sizes_of(a.shape(), b.shape());
  const Shape batch = broadcast(batch_of(a.shape()), batch_of(b.shape()));
  const Tensor left = batch_positions(a, batch);
  const Tensor right = batch_positions(b, batch);
  with_number(call, a.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < left.numel(); ++i) {
      multiply(a.values<T>().data() + left.values<int64_t>()[i] * sizes.m * sizes.k,
               b.values<T>().data() + right.values<int64_t>()[i] * sizes.k * sizes.n,
               out[0].values<T>().data() + i * sizes.m * sizes.n, sizes);
    }
  });
}

template <int kLeastDims, int kMostDims>
OutputTypes matmul_types(const TypeCall& call) {
  const TensorType& other = call.input(1);
  require_ndim(call.input(0), "input", kLeastDims, kMostDims);
  require_ndim(other, "other", kLeastDims, kMostDims);
  // bmm does not broadcast.
  if (kLeastDims == 3)
    require_shape(other, "other", with_size(other.shape, 0, call.input(0).shape[0]), "input");
  return {product_type(call.input(0), other)};
}

OutputTypes addmm_types(const TypeCall& call) {
  require_ndim(call.input(1), "mat1", 2, 2);
  require_ndim(call.input(2), "mat2", 2, 2);
  require_dtype(call.input(0), "input", call.input(1).dtype, "mat1");
  const TensorType out = product_type(call.input(1), call.input(2));
  require_broadcasts(call.input(0).shape, out.shape);
  return {out};
}

// out = input + mat1 @ mat2
void addmm(const OpCall& call, Outputs& out) {
  product(call, out);
  const Conformed bias(call.input(0), out[0].type());
  with_number(call, out[0].dtype(), [&]<class T>(T) {
    std::ranges::transform(out[0].values<T>(), bias.values<T>(), out[0].values<T>().begin(), plus);
  });
}

OutputTypes linear_types(const TypeCall& call) {
  const TensorType& weight = call.input(1);
  require_ndim(call.input(0), "input", 1, kMaxDims);
  require_ndim(weight, "weight", 2, 2);
  if (const TensorType* bias = call.optional_input(2)) {
    require_shape(*bias, "bias", {weight.shape[0]}, "weight");
    require_dtype(*bias, "bias", weight.dtype, "weight");
  }
  return {product_type(call.input(0), {{weight.shape[1], weight.shape[0]}, weight.dtype})};
}

// out = input @ weight.T + bias
void linear(const OpCall& call, Outputs& out) {
  View view(call.input(1).shape());
  view.swap_dims(0, 1);
  const Tensor transposed = read(call.input(1), view);
  const std::array<const Tensor*, 3> operands = {call.optional_input(2), &call.input(0), &transposed};
  (operands[0] != nullptr ? addmm : product)({operands, call.attrs(), call.has_symbols()}, out);
}

/// Two operands with the same batch dims, and their product.
struct Factors {
  Factors(Choices& choices, int ndim) : dtype(draw_numeric_dtype(choices)) {
    // One shape holds the batch and m, k and n, so that sizes are drawn to suit their number.
    const Shape sizes = choices.shape(ndim + 1, ndim + 1);
    left = dims_between(sizes, 0, ndim);
    right = joined(dims_between(sizes, 0, ndim - 2), dims_between(sizes, ndim - 1, ndim + 1));
  }

  std::vector<std::optional<TensorType>> operands() const {
    return {TensorType{left, dtype}, TensorType{right, dtype}};
  }

  DType dtype;
  Shape left;
  Shape right;
};

Sketch draw_mm(Choices& choices) { return {Factors(choices, 2).operands()}; }
Sketch draw_bmm(Choices& choices) { return {Factors(choices, 3).operands()}; }

Sketch draw_addmm(Choices& choices) {
  const Factors factors(choices, 2);
  Sketch sketch{factors.operands()};
  const TensorType bias{Broadcaster(choices, {factors.left[0], factors.right[1]}).operand(), factors.dtype};
  sketch.inputs.insert(sketch.inputs.begin(), bias);
  return sketch;
}

Sketch draw_linear(Choices& choices) {
  const DType dtype = draw_numeric_dtype(choices);
  const Shape sizes = choices.shape(2);
  const TensorType input{dims_between(sizes, 0, sizes.size() - 1), dtype};
  return {{input, TensorType{{sizes.back(), input.shape.back()}, dtype},
           perhaps(choices, {{sizes.back()}, dtype})}};
}

Sketch draw_matmul(Choices& choices) {
  const DType dtype = draw_numeric_dtype(choices);
  const bool left_is_vector = choices.rarely();
  const bool right_is_vector = choices.rarely();
  // The batch dims, then [m, k], or [k, n] if only the right operand is a matrix.
  const Shape drawn = left_is_vector && right_is_vector ? choices.shape(1, 1) : choices.shape(2);
  const int batch = drawn.size() - 2;
  if (left_is_vector || right_is_vector) {
    choices.skip(7);  // n, and three for each operand's broadcasting
    const TensorType vector{{drawn[right_is_vector ? batch + 1 : batch]}, dtype};
    const TensorType rest{drawn, dtype};
    return {{left_is_vector ? vector : rest, right_is_vector ? vector : rest}};
  }
  const int64_t n = choices.size();
  Broadcaster batches(choices, dims_between(drawn, 0, batch));
  return {{TensorType{joined(batches.operand(), {drawn[batch], drawn.back()}), dtype},
           TensorType{joined(batches.last_operand(), {drawn.back(), n}), dtype}}};
}

}  // namespace

std::vector<Op> products_ops() {
  const std::vector<InputSpec> pair = {{"input"}, {"other"}};
  return {
      {.name = "mm",
       .inputs = pair,
       .types = matmul_types<2, 2>,
       .compute = product,
       .draw = draw_mm,
       .formula = formulas::mm},
      {.name = "bmm",
       .inputs = pair,
       .types = matmul_types<3, 3>,
       .compute = product,
       .draw = draw_bmm,
       .formula = formulas::bmm},
      {.name = "matmul",
       .inputs = pair,
       .types = matmul_types<1, kMaxDims>,
       .compute = product,
       .draw = draw_matmul,
       .formula = formulas::matmul},
      {.name = "addmm",
       .inputs = {{"input"}, {"mat1"}, {"mat2"}},
       .types = addmm_types,
       .compute = addmm,
       .draw = draw_addmm,
       .formula = formulas::addmm},
      {.name = "linear",
       .inputs = {{"input"}, {"weight"}, {.name = "bias", .optional = true}},
       .types = linear_types,
       .compute = linear,
       .draw = draw_linear,
       .formula = formulas::linear},
  };
}

}  // namespace spmdcheck::detail
