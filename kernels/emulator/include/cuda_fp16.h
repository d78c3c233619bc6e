#pragma once

#include "spmdcheck/emulated_halves.h"

SPMDCHECK_HALF(__half, Float16, half)

using __half2 = __half_pair;
using half = __half;
using half2 = __half2;
