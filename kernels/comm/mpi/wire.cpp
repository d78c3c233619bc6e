// The only code that touches MPI. It is a module of its own, so that the program starts where MPI is absent.
#include <mpi.h>

#include <chrono>
#include <climits>
#include <list>
#include <thread>

#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

/// MPI's default handler ends the job on any error, so results need no checks.
class MpiWire final : public Wire {
 public:
  MpiWire() {
    int started = 0;
    MPI_Initialized(&started);
    owns_mpi_ = started == 0;
    int provided = 0;
    if (owns_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
  }
  MpiWire(const MpiWire&) = delete;
  MpiWire& operator=(const MpiWire&) = delete;

  ~MpiWire() override {
    while (!outbox_.empty()) drop_sent();
    MPI_Comm_free(&comm_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): `drop_sent` completes the request
  void send(int to, Channel channel, Bytes message) override {
    if (message.size() > INT_MAX) throw std::length_error("a message over MPI may have at most 2 GiB");
    Outgoing& out = outbox_.emplace_back(Outgoing{std::move(message), MPI_REQUEST_NULL});
    MPI_Isend(out.message.data(), static_cast<int>(out.message.size()), MPI_BYTE, to,
              static_cast<int>(channel), comm_, &out.request);
  }

  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  /// MPI_Recv spins, which starves the ranks that have work when there are more ranks than cores.
  Bytes receive(int from, Channel channel) override {
    constexpr int kEagerPolls = 200;
    MPI_Status status;
    for (int polls = 0, found = 0;; ++polls) {
      MPI_Iprobe(from == kAnyone ? MPI_ANY_SOURCE : from, static_cast<int>(channel), comm_, &found, &status);
      if (found != 0) break;
      if (polls < kEagerPolls) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    Bytes message(count);
    MPI_Recv(message.data(), count, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, comm_, MPI_STATUS_IGNORE);
    drop_sent();
    return message;
  }

  bool has_message(Channel channel) override {
    drop_sent();
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, static_cast<int>(channel), comm_, &found, MPI_STATUS_IGNORE);
    return found != 0;
  }

 private:
  struct Outgoing {
    Bytes message;
    MPI_Request request;
  };

  void drop_sent() {
    outbox_.remove_if([](Outgoing& out) {
      int done = 0;
      MPI_Test(&out.request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  bool owns_mpi_;
  std::list<Outgoing> outbox_;
};

}  // namespace

extern "C" Wire* spmdcheck_mpi_wire() { return new MpiWire; }

}  // namespace spmdcheck::detail
