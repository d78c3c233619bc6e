// What the module exports.
#include "spmdcheck/kernels/cpu/cpu.h"
#include "spmdcheck/kernels/cpu/kernels.h"
#include "spmdcheck/kernels/cpu/numbers.h"
#include "spmdcheck/kernels/cpu/parallel.h"
#include "spmdcheck/kernels/cpu/simd/simd.h"

namespace spmdcheck::cpu {
namespace {

template <class From, class To>
void copy_run(const detail::RunCopy& copy, const detail::Run& run) {
  const auto* from = reinterpret_cast<const From*>(static_cast<const std::byte*>(copy.from) + run.from);
  auto* to = reinterpret_cast<To*>(static_cast<std::byte*>(copy.to) + run.to);
  for (int64_t i = 0; i < run.count; ++i)
    to[i * run.to_stride] = static_cast<To>(from[i * run.from_stride] + static_cast<uint64_t>(run.add));
}

class CpuKernels final : public detail::KernelSet {
 public:
  void gather(const Piece& input, const Picks& picks, const Piece& out) override {
    cpu::gather(input, picks, out);
  }
  void place(const Picks& picks, const Piece& src, const Piece& out) override { cpu::place(picks, src, out); }
  void scatter(const Scatter& scatter) override { cpu::scatter(scatter, false); }
  void scatter_in_order(const Scatter& scatter) override { cpu::scatter(scatter, true); }
  void topk(const Selection& selection) override { select(selection); }
  void sort(const Selection& selection) override { select(selection); }
  void count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes, int64_t per_lane,
                  const Piece& counts) override {
    cpu::count_keys(sorted, dim, descending, probes, per_lane, counts);
  }

  void copy_runs(const detail::RunCopy& copy) override {
    for_ranges(copy.run_count, threads_for(copy.run_count * copy.longest), [&](int64_t begin, int64_t end) {
      with_bits(copy.from_width, [&]<class From>(From) {
        with_bits(copy.to_width, [&]<class To>(To) {
          for (int64_t i = begin; i < end; ++i) copy_run<From, To>(copy, copy.runs[i]);
        });
      });
    });
  }

  void moments(const Piece& input, Moments* moments) override { cpu::moments(input, moments); }
  void normalize(const InstanceNorm& norm, const Moments* moments, int parts) override {
    cpu::normalize(norm, moments, parts);
  }
  bool normalize_whole(const InstanceNorm& norm) override { return cpu::normalize_whole(norm); }
  void gradient_sums(const InstanceNormBackward& norm, GradientSums* sums) override {
    cpu::gradient_sums(norm, sums);
  }
  void gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length) override {
    cpu::gradients(norm, sums, length);
  }
};

}  // namespace

extern "C" {
[[gnu::visibility("default")]] detail::KernelSet* spmdcheck_kernels(CUstream_st* /*stream*/) {
  return new CpuKernels;
}
[[gnu::visibility("default")]] extern const detail::CpuControls spmdcheck_cpu_controls = {
    set_threads, take_peak_scratch, instruction_set, pass_over_instruction_sets};
}

}  // namespace spmdcheck::cpu
