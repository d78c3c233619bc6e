// What makes a module for a GPU of the cpu kernels, which this is linked to.
#include "spmdcheck/kernels/cuda/launches/launches.h"

extern "C" void spmdcheck_take_launches(spmdcheck::detail::FailedLaunches* launches) { *launches = {}; }
extern "C" cudaError_t spmdcheck_check_image() { return cudaSuccess; }
