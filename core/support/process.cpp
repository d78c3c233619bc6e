#include "spmdcheck/core/support/process.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <sstream>

#include "spmdcheck/core/support/files.h"

namespace spmdcheck::detail {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& arguments) {
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = const_cast<char*>(arguments[i].c_str());
  return pointers;
}

int64_t resident_pages(const std::string& pid) {
  int64_t size = 0;
  int64_t pages = 0;
  std::istringstream(contents_at("/proc/" + pid + "/statm")) >> size >> pages;
  std::istringstream children(contents_at("/proc/" + pid + "/task/" + pid + "/children"));
  for (std::string child; children >> child;) pages += resident_pages(child);
  return pages;
}

template <class Byte, class Transfer>
bool transfer_all(std::span<Byte> rest, const Transfer& transfer) {
  while (!rest.empty()) {
    const ssize_t count = transfer(rest.data(), rest.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    rest = rest.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

std::string to_string(const Termination& end) {
  if (end.signal == 0) return "it ends the program, with status " + std::to_string(end.code);
  return std::string("it crashes: ") +
         (end.signal == SIGFPE ? "Integer division by zero, or overflow" : strsignal(end.signal));
}

Process::Process(const std::vector<std::string>& arguments, const std::vector<Redirect>& redirects) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const Redirect& each : redirects) posix_spawn_file_actions_adddup2(&actions, each.from, each.to);
  errno =
      posix_spawnp(&pid_, arguments[0].c_str(), &actions, nullptr, pointers_to(arguments).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (pid_ == 0) throw_errno("cannot run " + arguments[0]);
}

Process::Process(const std::function<void()>& work, bool own_group) : own_group_(own_group) {
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) throw_errno("cannot start a process");
  // Both do this, since either may run first.
  if (own_group) setpgid(pid_, 0);
  if (pid_ > 0) return;
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  try {
    work();
  } catch (...) {
    std::terminate();  // It must not unwind into the parent's code.
  }
  _exit(0);
}

Process::~Process() {
  kill();
  wait();
}

Termination Process::wait() {
  if (end_) return *end_;
  int status = W_EXITCODE(1, 0);
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  return end_.emplace(WIFSIGNALED(status) ? Termination{WTERMSIG(status)}
                                          : Termination{0, WEXITSTATUS(status)});
}

std::optional<Termination> Process::poll() {
  siginfo_t ended{};
  if (end_ || (waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0))
    return end_;
  // Until it is reaped, no other group can have its number.
  kill();
  return wait();
}

void Process::kill() const {
  if (!end_) ::kill(own_group_ ? -pid_ : pid_, SIGKILL);
}

int64_t Process::megabytes() const { return resident_pages(std::to_string(pid_)) * getpagesize() >> 20; }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void become(const std::vector<std::string>& arguments) {
  execvp(arguments[0].c_str(), pointers_to(arguments).data());
  throw_errno("cannot run " + arguments[0]);
}

Finished run_program(const std::vector<std::string>& arguments) {
  const MemoryFile input;
  const MemoryFile output;
  const int out = output.descriptor();
  Process child(arguments, {{input.descriptor(), STDIN_FILENO}, {out, STDOUT_FILENO}, {out, STDERR_FILENO}});
  return {child.wait().succeeded(), contents_of(out)};
}

std::string last_line(std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  return std::string(text.substr(text.rfind('\n') + 1));
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("cannot make a socket");
  return ends;
}

bool send_all(int socket, std::span<const std::byte> bytes) {
  return transfer_all(
      bytes, [&](const std::byte* data, size_t size) { return send(socket, data, size, MSG_NOSIGNAL); });
}

bool receive_all(int socket, std::span<std::byte> bytes) {
  return transfer_all(bytes, [&](std::byte* data, size_t size) { return recv(socket, data, size, 0); });
}

bool send_message(int socket, std::span<const std::byte> message) {
  const size_t size = message.size();
  return send_all(socket, std::as_bytes(std::span<const size_t>(&size, 1))) && send_all(socket, message);
}

bool receive_message(int socket, std::vector<std::byte>& message) {
  size_t size = 0;
  if (!receive_all(socket, std::as_writable_bytes(std::span(&size, 1)))) return false;
  message.resize(size);
  return receive_all(socket, message);
}

}  // namespace spmdcheck::detail
