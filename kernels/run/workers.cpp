// Each worker has a keeper, a process that does nothing but fork it again when it dies. So the program itself
// forks only at the start, when it has one thread.
#include <execinfo.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <new>
#include <utility>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/kernels/backend/memory_limit.h"
#include "spmdcheck/kernels/run/pending_fault.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

using Start = std::function<std::unique_ptr<Executor>()>;

constexpr int kStartAgain = 77;

/// What a worker leaves for its keeper, in memory that they share.
struct Log {
  volatile bool busy;
  volatile unsigned seconds;
  std::array<char, 256> whereabouts;
};

/// The end of what was printed since the last call.
std::string take_printed() {
  constexpr off_t kMostBytes = 600;
  std::fflush(stdout);
  const off_t size = lseek(STDOUT_FILENO, 0, SEEK_END);
  if (size <= 0) return {};
  std::string text(std::min(size, kMostBytes), ' ');
  const bool read = pread(STDOUT_FILENO, text.data(), text.size(), size - std::ssize(text)) >= 0;
  return ftruncate(STDOUT_FILENO, 0) == 0 && read ? text : "";
}

Log* log_page = nullptr;
Executor* executor = nullptr;

void on_signal(int number) {
  // Ranks often crash together. The first must have time to say where, unless it gets stuck too.
  static std::atomic_flag taken;
  while (taken.test_and_set()) pause();
  std::signal(SIGALRM, SIG_DFL);
  alarm(5);
  // The first two are this function and the signal's trampoline.
  std::array<void*, 48> frames{};
  const int count = backtrace(frames.data(), frames.size());
  if (executor != nullptr && count > 2)
    executor->describe_crash({&frames[2], &frames[count]}, log_page->whereabouts);
  std::signal(number, SIG_DFL);
  raise(number);
}

void catch_signals() {
  static std::array<char, 1 << 16> stack;
  const stack_t spare{stack.data(), 0, stack.size()};
  sigaltstack(&spare, nullptr);
  std::array<void*, 1> frame{};
  backtrace(frame.data(), 1);  // Its first call loads a library, which a handler should not.
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGALRM})
    sigaction(number, &action, nullptr);
}

/// An exception might pass through a kernel, or end the process, and either would look like a crash.
void stop_at_memory_limit() {
  static const std::string text = out_of_memory_text();
  if (has_memory_limit()) std::set_new_handler([] { exit_with(FaultKind::broken, text); });
}

[[noreturn]] void work(int socket, const Start& start, unsigned seconds) {
  die_with_parent();
  catch_signals();
  // The parent's handlers are not this process's to run.
  on_exit([](int status, void* /*unused*/) { std::fflush(stdout), _exit(status); }, nullptr);
  std::unique_ptr<Executor> own;
  stop_at_memory_limit();
  for (Bytes message; receive_message(socket, message);) {
    log_page->busy = true;
    Reply reply;
    try {
      const auto job = unpack<Job>(std::exchange(message, {}));
      log_page->seconds = job.seconds > 0 ? job.seconds : seconds;
      alarm(log_page->seconds);
      if (!own) executor = (own = start()).get();
      reply = own->run(job);
    } catch (const FaultError& error) {
      reply = failed_with(error.fault());
    } catch (const std::exception& error) {
      reply = failed_with({FaultKind::broken, error.what()});
    }
    alarm(0);
    reply.printed = take_printed();
    message = pack(reply);
    log_page->busy = false;
    send_message(socket, message);
    if (is_spoiled(reply)) _exit(kStartAgain);
  }
  alarm(seconds);
  own.reset();
  _exit(0);
}

Fault cause_of_death(const Termination& end) {
  const std::string where(log_page->whereabouts.data());
  const std::string in = where.empty() ? "" : ", in " + where;
  if (end.signal != SIGALRM) return {FaultKind::crash, to_string(end) + in};
  return {FaultKind::stuck, "it is still running after " + std::to_string(log_page->seconds) + " s" + in};
}

/// The loader's own words name the program and a path that mean nothing to a user.
std::string refusal_in(const std::string& line) {
  constexpr std::string_view kMissing = "undefined symbol: ";
  const size_t at = line.rfind(kMissing);
  return at == std::string::npos ? line
                                 : "the emulator cannot run a call to " + line.substr(at + kMissing.size());
}

Reply reply_for_dead(const Termination& end, const Fault& pending_fault) {
  Reply reply = failed_with(cause_of_death(end));
  reply.printed = take_printed();
  reply.died = true;
  RankReport& report = reply.ranks[0].report;
  if (end.code == kUnsupportedStatus)
    report.fault = {FaultKind::unsupported, refusal_in(last_line(reply.printed))};
  if (pending_fault && (report.fault.kind == FaultKind::stuck || pending_fault.kind <= report.fault.kind)) {
    report.fault = pending_fault;
    report.spoiled = true;
  }
  return reply;
}

[[noreturn]] void keep(int socket, const Start& start, unsigned seconds) {
  std::signal(SIGCHLD, SIG_DFL);
  const int printed = memfd_create("printed", 0);
  void* page = mmap(nullptr, sizeof(Log), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (printed < 0 || page == MAP_FAILED) _exit(1);
  fcntl(printed, F_SETFL, O_APPEND);
  dup2(printed, STDOUT_FILENO);
  dup2(printed, STDERR_FILENO);
  share_pending_fault();
  for (;;) {
    log_page = new (page) Log{};
    const Termination end = Process([&] { work(socket, start, seconds); }).wait();
    const Fault pending_fault = take_pending_fault();
    if (log_page->busy) {
      send_message(socket, pack(reply_for_dead(end, pending_fault)));
    } else if (end.code != kStartAgain) {
      _exit(0);
    }
  }
}

class Worker {
 public:
  Worker(const Start& start, unsigned seconds)
      : keeper_([&] {
          close(ends_[0]);
          keep(ends_[1], start, seconds);
        }) {
    close(ends_[1]);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    // Later keepers hold this socket too, so closing it would not be noticed.
    shutdown(socket_, SHUT_RDWR);
    close(socket_);
    keeper_.wait();
  }

  Reply run(const Job& job) const {
    Bytes message = pack(job);
    if (send_message(socket_, message) && receive_message(socket_, message)) return unpack<Reply>(message);
    return failed_with(has_memory_limit()
                           ? Fault{FaultKind::broken, out_of_memory_text()}
                           : Fault{FaultKind::killed, "a worker process was killed from outside"});
  }

 private:
  std::array<int, 2> ends_ = socket_pair();
  int socket_ = ends_[0];
  Process keeper_;
};

class Workers final : public Executor {
 public:
  Workers(const Start& start, int count, unsigned seconds) {
    while (std::ssize(all_) < count) idle_.push_back(&all_.emplace_back(start, seconds));
  }

  Reply run(const Job& job) override {
    const auto give_back = [this](Worker* worker) {
      const std::lock_guard lock(mutex_);
      idle_.push_back(worker);
    };
    return std::unique_ptr<Worker, decltype(give_back)>(take(), give_back)->run(job);
  }

 private:
  Worker* take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) throw std::logic_error("more threads run jobs than there are workers");
    Worker* worker = idle_.back();
    idle_.pop_back();
    return worker;
  }

  std::deque<Worker> all_;
  std::mutex mutex_;
  std::vector<Worker*> idle_;
};

}  // namespace

std::unique_ptr<Executor> isolated(const Start& start, int count, unsigned seconds) {
  return std::make_unique<Workers>(start, count, seconds);
}

}  // namespace spmdcheck::detail
