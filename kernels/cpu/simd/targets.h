// Comes before any header of Highway's. Each file here is compiled once for each instruction set that is
// left, and the best that the processor has is picked at run time.
#pragma once

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
