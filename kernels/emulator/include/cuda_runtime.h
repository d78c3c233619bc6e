// As nvcc does, the emulator includes this before every file.
// `__global__`, `__shared__`, `__launch_bounds__` and `__noinline__` are no macros here: the rewriter deals
// with them.
#pragma once

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spmdcheck/emulated_api.h"
#include "spmdcheck/emulated_launch.h"
#include "spmdcheck/emulated_math.h"
#include "spmdcheck/emulated_sync.h"

#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __restrict__
#define __builtin_assume(...) static_cast<void>(0)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
