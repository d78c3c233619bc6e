#pragma once

#include "spmdcheck/core/layout.h"
#include "spmdcheck/kernels/comm/ledger.h"

namespace spmdcheck::detail {

/// One rank's part in one collective.
struct Traffic {
  Exchange kind;
  /// What it sends to other ranks. An all_reduce counts as a reduce_scatter and then an all_gather.
  int64_t bytes;
};

/// The collectives of a group of ranks, whatever the back end. It offers what NCCL does and no more: counts
/// are equal on all ranks except in all_to_all, there is no bool, and max and min drop a NaN.
///
/// Buffers are in device memory, and calls are ordered with the device's other work. Each throws CommError
/// unless every rank of the group makes the same call.
class Communicator {
 public:
  /// What a rank's communicators share. It must outlive them.
  struct Links {
    Device& device;
    Ledger& ledger;
    Transport& transport;
    std::vector<Traffic>& traffic;
  };

  /// Of all the ranks of a mesh.
  Communicator(const Links& links, const Mesh& mesh, int rank);

  int rank() const { return group_.rank; }
  int size() const { return group_.size(); }
  /// Their numbers in the mesh, which rise.
  const std::vector<int>& members() const { return group_.members; }

  /// The ranks of the mesh that differ from this one only along these axes. It involves no other rank.
  Communicator along(const std::vector<int>& axes) const;

  /// `count` is what one rank gives.
  void all_gather(const void* send, void* receive, int64_t count, DType dtype);
  void all_reduce(const void* send, void* receive, int64_t count, DType dtype, Reduction reduction);
  /// `count` is what one rank gets.
  void reduce_scatter(const void* send, void* receive, int64_t count, DType dtype, Reduction reduction);
  void broadcast(const void* send, void* receive, int64_t count, DType dtype, int root);
  /// The parts for and from each rank lie one after another.
  void all_to_all(const void* send, std::vector<int64_t> send_counts, void* receive,
                  std::vector<int64_t> receive_counts, DType dtype);

  /// For code that calls NCCL itself; null on any other back end.
  ncclComm* nccl();

 private:
  void run(const Terms& terms, const void* send, void* receive, int64_t elements_sent);

  const Links* links_;
  Mesh mesh_;
  Group group_;
};

}  // namespace spmdcheck::detail
