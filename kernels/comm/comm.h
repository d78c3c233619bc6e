// Collectives between ranks, from the messages up.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/placement.h"
#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

// Messages between ranks, in host memory: between threads, or between processes over MPI.

/// Messages from one rank on one channel arrive in order.
enum class Channel : uint8_t { ledger, data, jobs };

inline constexpr int kAnyone = -1;

class Wire {
 public:
  Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  virtual ~Wire() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// It never waits.
  virtual void send(int to, Channel channel, Bytes message) = 0;
  virtual Bytes receive(int from, Channel channel) = 0;
  /// False if `receive` from anyone would wait. A wire that cannot tell says true.
  virtual bool has_message(Channel /*channel*/) { return true; }
};

/// One for each of `ranks` threads.
std::vector<std::unique_ptr<Wire>> thread_wires(int ranks);

/// The MPI module exports this as "spmdcheck_mpi_wire". It starts MPI, and its destructor ends it.
using MakeWire = Wire*();

// What moves a collective's data once the ranks have agreed on it: host memory, or NCCL.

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

/// The ranks disagree on a collective, or can never all reach it. The message names them.
class CommError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Keeps collectives from hanging. Before each one, and when it is done, a rank tells every other what it is
/// doing. So each can work out what all are waiting for, with no timeouts, even across groups.
class Ledger {
 public:
  /// For the first `ranks` ranks of the wire.
  Ledger(Wire& wire, int ranks) : wire_(wire), queues_(ranks) {}

  /// Waits until the whole group has come to the same collective, and returns the first rank's `note`.
  /// Throws CommError.
  Bytes agree(const Group& group, const Terms& terms, Bytes note = {});

  /// Every rank must call this, whatever went wrong. It waits for all of them, and leaves the wire clear.
  void finish(bool failed = false);

  /// A rank that has finished with a failure, as far as is known without waiting.
  std::optional<int> failed_rank();

 private:
  struct Entry {
    int from = 0;
    std::vector<int> members;
    Terms terms;
    Bytes note;
    bool failed = false;

    static void fields(auto& self, auto& visit) {
      visit(self.from, self.members, self.terms, self.note, self.failed);
    }
  };

  void announce(const Entry& entry);
  void listen(int from);
  /// Removes the entries of the group that `rank` waits in, if all of it has come.
  std::optional<std::vector<Entry>> take_group_of(int rank);
  void require_hope(const Group& group) const;
  static void require_match(const Entry& a, int a_rank, const Entry& b, int b_rank);

  Wire& wire_;
  /// For each rank, what it has announced that is not yet matched.
  std::vector<std::deque<Entry>> queues_;
};

std::string_view name_of(Exchange kind);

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
