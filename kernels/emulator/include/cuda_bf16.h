#pragma once

#include "spmdcheck/emulated_halves.h"

SPMDCHECK_HALF(__nv_bfloat16, BFloat16, bfloat16)

using __nv_bfloat162 = __nv_bfloat16_pair;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_INF_BF16 __nv_bfloat16(__builtin_inff())
#define CUDART_NAN_BF16 __nv_bfloat16(__builtin_nanf(""))
#define CUDART_ZERO_BF16 __nv_bfloat16(0)
#define CUDART_ONE_BF16 __nv_bfloat16(1)
