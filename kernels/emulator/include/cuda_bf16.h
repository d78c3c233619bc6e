#pragma once

#include "spmdcheck/emulated_halves.h"

SPMDCHECK_HALF(__nv_bfloat16, BFloat16, bfloat16)

using __nv_bfloat162 = __nv_bfloat16_pair;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
