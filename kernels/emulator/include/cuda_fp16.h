#pragma once

#include "spmdcheck/emulated_halves.h"

SPMDCHECK_HALF(__half, Float16, half)

using __half2 = __half_pair;
using half = __half;
using half2 = __half2;

#define CUDART_INF_FP16 __half(__builtin_inff())
#define CUDART_NAN_FP16 __half(__builtin_nanf(""))
#define CUDART_ZERO_FP16 __half(0)
#define CUDART_ONE_FP16 __half(1)
