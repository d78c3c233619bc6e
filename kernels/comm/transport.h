// What moves a collective's data once the ranks have agreed on it: host memory, or NCCL.
#pragma once

#include "spmdcheck/core/placement.h"
#include "spmdcheck/kernels/comm/wire.h"

namespace spmdcheck::detail {

/// The last two are steps of the ranks' agreement, and move no data.
enum class Exchange : uint8_t {
  all_gather,
  all_reduce,
  reduce_scatter,
  broadcast,
  all_to_all,
  connect,
  finish
};

/// One rank's side of a collective. Counts are in elements, and mean what they do in NCCL.
struct Terms {
  Exchange kind = Exchange::finish;
  int64_t count = 0;
  DType dtype = DType::int32;
  Reduction reduction = Reduction::sum;
  int root = 0;
  /// Of an all_to_all: for each rank of the group.
  std::vector<int64_t> send_counts = {};
  std::vector<int64_t> receive_counts = {};

  static void fields(auto& self, auto& visit) {
    visit(self.kind, self.count, self.dtype, self.reduction, self.root, self.send_counts,
          self.receive_counts);
  }
};

/// The ranks that take part, by their numbers on the wire, and which of them this is.
struct Group {
  std::vector<int> members;
  int rank = 0;

  int size() const { return static_cast<int>(members.size()); }
};

/// Checks with the other ranks. Both calls throw if they are not doing the same.
class RankAgreement {
 public:
  /// That they make the same collective.
  virtual void obtain() = 0;
  /// The bytes that the group's first rank gives.
  virtual Bytes share(Bytes bytes) = 0;

 protected:
  ~RankAgreement() = default;
};

/// Each rank has its own.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// It obtains agreement once, before it waits for any other rank, and after all that could fail here alone.
  virtual void run(Device& device, const Group& group, const Terms& terms, const void* send, void* receive,
                   RankAgreement& agreement) = 0;
  /// Null unless this is NCCL.
  virtual ncclComm* nccl(const Group& /*group*/, RankAgreement& /*agreement*/) { return nullptr; }
  /// What has gone wrong in the background, if anything.
  virtual Fault poll() { return {}; }
  /// Stops the collectives that the device is waiting in.
  virtual void abort() {}
};

/// Copies to the host, and sends over the wire. Sums are in rank order, so every rank gets the same bits.
std::unique_ptr<Transport> staged_transport(Wire& wire);

/// The emulator's module and NCCL's export this as "spmdcheck_nccl_transport".
using MakeTransport = Transport*();

}  // namespace spmdcheck::detail
