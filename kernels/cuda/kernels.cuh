#pragma once

#include "common.cuh"

namespace spmdcheck::cuda {

/// KernelSet has each kernel's contract on order, ties and determinism.
class Kernels final : public KernelSet {
 public:
  explicit Kernels(cudaStream_t stream) : stream_(stream) {}

  void gather(const Piece& input, const Picks& picks, const Piece& out) override;
  void place(const Picks& picks, const Piece& src, const Piece& out) override;
  void copy_runs(const RunCopy& copy) override;

  void scatter(const Scatter& scatter) override;
  void scatter_in_order(const Scatter& scatter) override;

  void topk(const Selection& selection) override;
  void sort(const Selection& selection) override;
  void count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes, int64_t per_lane,
                  const Piece& counts) override;

  void moments(const Piece& input, Moments* moments) override;
  void normalize(const InstanceNorm& norm, const Moments* moments, int parts) override;
  void gradient_sums(const InstanceNormBackward& norm, GradientSums* sums) override;
  void gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length) override;

 private:
  Stream stream_;
};

}  // namespace spmdcheck::cuda
