// What the build puts inside the program for `bench` and `report`.
#pragma once

#include "spmdcheck/kernels/run/resources.h"

namespace spmdcheck::detail {

std::span<const Resource> bench_resources();

/// Empty if the build left it out.
inline std::string_view bench_resource(std::string_view name) { return resource(name, bench_resources()); }

}  // namespace spmdcheck::detail
