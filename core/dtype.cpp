#include "spmdcheck/core/dtype.h"

#include <Eigen/Core>
#include <limits>

namespace spmdcheck {
namespace {

struct Traits {
  std::string_view name;
  int bytes;
  double epsilon;
  double largest;
};

constexpr std::array<Traits, kDTypes.size()> kTraits = {{
    {"float64", 8, 0x1p-52, std::numeric_limits<double>::max()},
    {"float32", 4, 0x1p-23, std::numeric_limits<float>::max()},
    {"float16", 2, 0x1p-10, 65504},
    {"bfloat16", 2, 0x1p-7, 0x1.fep127},
    {"int64", 8, 0, 0},
    {"int32", 4, 0, 0},
    {"bool", 1, 0, 0},
}};

const Traits& traits(DType dtype) { return kTraits[static_cast<size_t>(dtype)]; }

}  // namespace

std::string_view name_of(DType dtype) { return traits(dtype).name; }
int byte_size(DType dtype) { return traits(dtype).bytes; }
double epsilon(DType dtype) { return traits(dtype).epsilon; }
double largest_finite(DType dtype) { return traits(dtype).largest; }

std::optional<DType> dtype_named(std::string_view name) {
  for (DType dtype : kDTypes) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

// The 16-bit types round through float32, as they do in PyTorch.
double round_to(DType dtype, double value) {
  switch (dtype) {
    case DType::float32:
      return static_cast<float>(value);
    case DType::float16:
      return static_cast<float>(Eigen::half(static_cast<float>(value)));
    case DType::bfloat16:
      return static_cast<float>(Eigen::bfloat16(static_cast<float>(value)));
    default:
      return value;
  }
}

int64_t round_to(DType dtype, int64_t value) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  return dtype == DType::int32 ? static_cast<int32_t>(value) : value;
}

}  // namespace spmdcheck
