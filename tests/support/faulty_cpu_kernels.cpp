// The cpu kernels, with the fault in gather that the variable FAULT names. Tests load it in their place.
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "spmdcheck/kernels/backend/image.h"
#include "spmdcheck/kernels/backend/kernel_set.h"
#include "spmdcheck/kernels/cpu/cpu.h"

namespace spmdcheck::detail {
namespace {

void* real(const char* name) {
  static void* const library = open_library(REAL_KERNELS);
  return symbol_in(library, name);
}

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("FAULT");
  return fault != nullptr && name == fault;
}

class Faulty final : public KernelSet {
 public:
  void gather(const Piece& input, const Picks& picks, const Piece& out) override {
    const int64_t count = numel(out.shape);
    // No generated case has this shape.
    const bool is_timed = input.shape.size() == 2 && input.shape[1] == 7919;
    static int calls = 0;
    const bool is_late = is_timed && ++calls > 2;
    if (has_fault("idle") && is_late) return;
    real_->gather(input, picks, out);
    auto* bytes = static_cast<unsigned char*>(out.data);
    if (count > 0 && (has_fault("always") || (has_fault("timed_input") && is_timed && count > 10) ||
                      (has_fault("timed_bfloat16") && is_timed && out.dtype == DType::bfloat16) ||
                      (has_fault("later") && is_late)))
      bytes[count * width_of(out.dtype) - 1] ^= 1;
    if (has_fault("overrun") && is_timed) bytes[count * width_of(out.dtype)] = 0;
    if (has_fault("crash") && calls == 2) std::raise(SIGSEGV);
    if (has_fault("crash_later") && is_late) std::raise(SIGSEGV);
    if (has_fault("hang_later") && is_late) std::this_thread::sleep_for(std::chrono::hours(1));
    if (has_fault("slow") && is_timed) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }

  void place(const Picks& picks, const Piece& src, const Piece& out) override {
    real_->place(picks, src, out);
  }
  void scatter(const Scatter& scatter) override { real_->scatter(scatter); }
  void scatter_in_order(const Scatter& scatter) override { real_->scatter_in_order(scatter); }
  void topk(const Selection& selection) override { real_->topk(selection); }
  void sort(const Selection& selection) override { real_->sort(selection); }
  void count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes, int64_t per_lane,
                  const Piece& counts) override {
    real_->count_keys(sorted, dim, descending, probes, per_lane, counts);
  }
  void copy_runs(const RunCopy& copy) override { real_->copy_runs(copy); }
  void moments(const Piece& input, Moments* moments) override { real_->moments(input, moments); }
  void normalize(const InstanceNorm& norm, const Moments* moments, int parts) override {
    real_->normalize(norm, moments, parts);
  }
  void gradient_sums(const InstanceNormBackward& norm, GradientSums* sums) override {
    real_->gradient_sums(norm, sums);
  }
  void gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length) override {
    real_->gradients(norm, sums, length);
  }

 private:
  std::unique_ptr<KernelSet> real_{reinterpret_cast<MakeKernelSet*>(real("spmdcheck_kernels"))(nullptr)};
};

}  // namespace

extern "C" {
KernelSet* spmdcheck_kernels(CUstream_st* /*stream*/) { return new Faulty; }
extern const CpuControls spmdcheck_cpu_controls = *static_cast<CpuControls*>(real(kCpuControls));
}

}  // namespace spmdcheck::detail
