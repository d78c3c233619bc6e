#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "spmdcheck/core/support/process.h"
#include "spmdcheck/kernels/run/pending_fault.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

void pose_as_host(int rank) {
  setenv("NCCL_HOSTID", ("spmdcheck-rank-" + std::to_string(rank)).c_str(), 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_P2P_DISABLE", "1", 1);
  setenv("NCCL_SHM_DISABLE", "1", 1);
}

[[noreturn]] void die_like(const Termination& end) {
  if (end.signal != 0) {
    std::signal(end.signal, SIG_DFL);
    raise(end.signal);
  }
  _exit(end.code);
}

/// Joins two processes. A thread takes in what arrives, so that a send never waits for long.
class SocketWire final : public Wire {
 public:
  /// `on_loss` is called if the other process goes before it is expected to.
  SocketWire(int rank, const std::array<int, 2>& ends, const std::function<void()>& on_loss)
      : rank_(rank), socket_(ends[rank]) {
    close(ends[1 - rank]);
    pose_as_host(rank);
    listener_ = std::thread([this, on_loss] {
      listen();
      if (!is_ending_) on_loss();
    });
  }
  SocketWire(const SocketWire&) = delete;
  SocketWire& operator=(const SocketWire&) = delete;
  ~SocketWire() override {
    expect_end();
    shutdown(socket_, SHUT_RDWR);
    listener_.join();
    close(socket_);
  }

  void expect_end() { is_ending_ = true; }

  int rank() const override { return rank_; }
  int size() const override { return 2; }
  void send(int /*to*/, Channel channel, Bytes message) override {
    message.push_back(static_cast<std::byte>(channel));
    send_message(socket_, message);
  }
  Bytes receive(int from, Channel channel) override { return inbox_[rank_]->receive(from, channel); }
  bool has_message(Channel channel) override { return inbox_[rank_]->has_message(channel); }

 private:
  void listen() {
    for (Bytes message; receive_message(socket_, message);) {
      const auto channel = static_cast<Channel>(message.back());
      message.pop_back();
      inbox_[1 - rank_]->send(rank_, channel, std::exchange(message, {}));
    }
  }

  std::vector<std::unique_ptr<Wire>> inbox_ = thread_wires(2);
  int rank_;
  int socket_;
  std::atomic<bool> is_ending_ = false;
  std::thread listener_;
};

[[noreturn]] void serve_as_second_rank(std::string_view module, const std::array<int, 2>& ends) {
  die_with_parent();
  SocketWire wire(1, ends, [] { _exit(0); });
  try {
    Runner(Backend::cuda, Comm::nccl, module, &wire).serve();
  } catch (const std::exception& error) {
    exit_with(FaultKind::broken, std::string("a second process cannot share the GPU: ") + error.what());
  }
  _exit(0);
}

class SharedGpu final : public Executor {
 public:
  explicit SharedGpu(std::string_view module)
      : second_([&] { serve_as_second_rank(module, ends_); }),
        wire_(0, ends_, [this] { die_like(second_.wait()); }),
        runner_(Backend::cuda, Comm::nccl, module, &wire_) {}
  SharedGpu(const SharedGpu&) = delete;
  SharedGpu& operator=(const SharedGpu&) = delete;
  ~SharedGpu() override { wire_.expect_end(); }

  Reply run(const Job& job) override { return runner_.run(job); }

 private:
  std::array<int, 2> ends_ = socket_pair();
  Process second_;
  SocketWire wire_;
  Runner runner_;
};

}  // namespace

std::unique_ptr<Executor> two_ranks_on_one_gpu(std::string_view module) {
  return std::make_unique<SharedGpu>(module);
}

}  // namespace spmdcheck::detail
