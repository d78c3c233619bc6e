#include "spmdcheck/fuzz/campaign/child.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "spmdcheck/core/support/process.h"

namespace spmdcheck::detail {
namespace {

int64_t resident_pages(const std::string& pid) {
  int64_t size = 0;
  int64_t pages = 0;
  std::istringstream(contents_at("/proc/" + pid + "/statm")) >> size >> pages;
  std::istringstream children(contents_at("/proc/" + pid + "/task/" + pid + "/children"));
  for (std::string child; children >> child;) pages += resident_pages(child);
  return pages;
}

}  // namespace

void write_to(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_errno("cannot write");
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

MemoryFile::MemoryFile(std::string_view contents) : descriptor_(memfd_create("spmdcheck", MFD_CLOEXEC)) {
  if (descriptor_ < 0) throw_errno("cannot make a file in memory");
  write_to(descriptor_, contents);
}

MemoryFile::~MemoryFile() { close(descriptor_); }

void abort_on_exception(const std::function<void()>& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    std::fputs("\nSUMMARY: spmdcheck: out-of-memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "\n%s%s\n", std::string(kUncaught).c_str(), error.what());
  } catch (...) {
    std::fprintf(stderr, "\n%ssomething that is not a std::exception\n", std::string(kUncaught).c_str());
  }
  std::abort();
}

Child::Child(const std::function<std::string()>& work) {
  const pid_t parent = getpid();
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) throw_errno("cannot start a process");
  setpgid(pid_, 0);
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // MPI has handlers of its own for some of these.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGSEGV, SIGABRT, SIGBUS, SIGFPE})
    std::signal(number, SIG_DFL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(printed_.descriptor(), STDOUT_FILENO);
  dup2(printed_.descriptor(), STDERR_FILENO);
  abort_on_exception([&] { write_to(answer_.descriptor(), work()); });
  _exit(0);
}

Child::~Child() {
  if (status_) return;
  kill();
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<int> Child::poll() {
  siginfo_t ended{};
  if (status_ || (waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0))
    return status_;
  // Until it is reaped, no other group can have its number.
  kill();
  int status = 0;
  if (waitpid(pid_, &status, 0) < 0) throw_errno("cannot wait for a process");
  return status_ = status;
}

void Child::kill() const {
  if (!status_) ::kill(-pid_, SIGKILL);
}

int64_t Child::megabytes() const { return resident_pages(std::to_string(pid_)) * getpagesize() >> 20; }

std::string Child::answer() const { return contents_of(answer_.descriptor()); }
std::string Child::printed() const { return contents_of(printed_.descriptor()); }

void nap() { usleep(3000); }

}  // namespace spmdcheck::detail
