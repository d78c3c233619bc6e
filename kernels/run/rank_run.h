#pragma once

#include <deque>
#include <memory>

#include "spmdcheck/kernels/run/job.h"
#include "spmdcheck/kernels/sharded/forms.h"

namespace spmdcheck::detail {

/// One rank's pieces of a job's tensors on its device, for as many launches as are wanted.
class RankCall {
 public:
  /// A user's kernel is given a communicator if `with_nccl`.
  RankCall(const Job& job, Device& device, Communicator& world, bool with_nccl);

  /// Null for a user's kernel.
  const BuiltinKernel* builtin() const { return builtin_; }

  /// Fresh ones, which hold poison. It must come before the first launch.
  void place_outputs();
  /// In place, so that the next launch cannot rely on what the last one wrote.
  void poison_outputs();
  /// It does not wait for the device.
  Fault launch();
  /// The same, with `run_gathered` in place of a built-in kernel's sharded form.
  Fault launch_gathered();
  Fault collect(std::vector<Bytes>& outputs) const;
  Fault check_inputs() const;

 private:
  struct Placed {
    Placed(const Job& job, const std::vector<JobTensor>& tensors, Device& device, int rank);

    std::deque<DeviceBuffer> buffers;
    std::vector<Piece> pieces;
    std::vector<Layout> layouts;
  };

  Fault launch(bool gathers_first);

  const Job& job_;
  Device& device_;
  Communicator& world_;
  const BuiltinKernel* builtin_;
  void* entry_;
  ncclComm* comm_;
  std::vector<AttrData> attrs_;
  Placed inputs_;
  std::unique_ptr<Placed> outputs_;
};

/// Runs the job's kernel, and leaves the outputs in `reply`, or returns what went wrong.
Fault run_on_device(const Job& job, Device& device, Communicator& world, bool with_nccl, RankReply& reply);

}  // namespace spmdcheck::detail
