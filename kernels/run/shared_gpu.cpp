#include "spmdcheck/kernels/run/shared_gpu.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "spmdcheck/core/support/process.h"
#include "spmdcheck/kernels/run/pending_fault.h"
#include "spmdcheck/kernels/run/runner.h"
#include "spmdcheck/kernels/run/sockets.h"

namespace spmdcheck::detail {
namespace {

void pose_as_host(int rank) {
  setenv("NCCL_HOSTID", ("spmdcheck-rank-" + std::to_string(rank)).c_str(), 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_P2P_DISABLE", "1", 1);
  setenv("NCCL_SHM_DISABLE", "1", 1);
}

[[noreturn]] void die_like(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) {
    std::signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

/// Forks, and joins the two processes. A thread takes in what arrives, so that a send never waits for long.
class ForkedWire final : public Wire {
 public:
  ForkedWire() {
    const std::array<int, 2> ends = socket_pair();
    std::fflush(nullptr);
    child_ = fork();
    if (child_ < 0) throw_errno("cannot start the second rank");
    rank_ = child_ == 0 ? 1 : 0;
    if (rank_ == 1) prctl(PR_SET_PDEATHSIG, SIGKILL);
    socket_ = ends[rank_];
    close(ends[1 - rank_]);
    pose_as_host(rank_);
    listener_ = std::thread([this] { listen(); });
  }
  ForkedWire(const ForkedWire&) = delete;
  ForkedWire& operator=(const ForkedWire&) = delete;
  ~ForkedWire() override {
    expect_end();
    shutdown(socket_, SHUT_RDWR);
    listener_.join();
    close(socket_);
    waitpid(child_, nullptr, 0);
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
    if (rank_ == 1) _exit(0);
    if (!is_ending_) die_like(child_);
  }

  std::vector<std::unique_ptr<Wire>> inbox_ = thread_wires(2);
  pid_t child_;
  int rank_;
  int socket_;
  std::atomic<bool> is_ending_ = false;
  std::thread listener_;
};

class SharedGpu final : public Executor {
 public:
  explicit SharedGpu(std::string_view module) {
    if (wire_.rank() == 1) serve(module);
    runner_ = std::make_unique<Runner>(Backend::cuda, Comm::nccl, module, &wire_);
  }
  SharedGpu(const SharedGpu&) = delete;
  SharedGpu& operator=(const SharedGpu&) = delete;
  ~SharedGpu() override { wire_.expect_end(); }

  Reply run(const Job& job) override { return runner_->run(job); }

 private:
  [[noreturn]] void serve(std::string_view module) {
    try {
      Runner(Backend::cuda, Comm::nccl, module, &wire_).serve();
    } catch (const std::exception& error) {
      exit_with(FaultKind::broken, std::string("a second process cannot share the GPU: ") + error.what());
    }
    _exit(0);
  }

  ForkedWire wire_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<Executor> two_ranks_on_one_gpu(std::string_view module) {
  return std::make_unique<SharedGpu>(module);
}

}  // namespace spmdcheck::detail
