// The checks that the engine and the runtime call as a kernel runs.
#pragma once

#include "spmdcheck/kernels/analysis/accesses.h"
#include "spmdcheck/kernels/analysis/loops.h"
#include "spmdcheck/kernels/analysis/messages.h"
#include "spmdcheck/kernels/analysis/sampler.h"
#include "spmdcheck/kernels/analysis/streams.h"
