// The kernels, as KernelSet describes them.
#pragma once

#include "spmdcheck/kernels/backend/kernel_set.h"

namespace spmdcheck::cpu {

using detail::GradientSums;
using detail::InstanceNorm;
using detail::InstanceNormBackward;
using detail::Moments;
using detail::Picks;
using detail::Piece;
using detail::Scatter;
using detail::Selection;
using detail::width_of;

void gather(const Piece& input, const Picks& picks, const Piece& out);
void place(const Picks& picks, const Piece& src, const Piece& out);
/// With `in_order`, the bits do not depend on the number of threads.
void scatter(const Scatter& scatter, bool in_order);

/// topk and sort.
void select(const Selection& selection);
void count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes, int64_t per_lane,
                const Piece& counts);

void moments(const Piece& input, Moments* moments);
void normalize(const InstanceNorm& norm, const Moments* moments, int parts);
bool normalize_whole(const InstanceNorm& norm);
void gradient_sums(const InstanceNormBackward& norm, GradientSums* sums);
void gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length);

}  // namespace spmdcheck::cpu
