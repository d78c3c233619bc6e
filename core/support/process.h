// Every process that spmdcheck starts, and the sockets that it talks to them over.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace spmdcheck::detail {

/// How a process ended.
struct Termination {
  /// The signal that ended it, or 0 if it exited with `code`.
  int signal = 0;
  int code = 0;

  bool succeeded() const { return signal == 0 && code == 0; }
};

/// As in "it crashes: Segmentation fault".
std::string to_string(const Termination& end);

/// A child process. If it is still running when this is destroyed, it is killed. Starting one throws
/// std::system_error.
class Process {
 public:
  /// The child gets `from` as its descriptor `to`.
  struct Redirect {
    int from;
    int to;
  };

  /// Runs a program, with no shell.
  explicit Process(const std::vector<std::string>& arguments, const std::vector<Redirect>& redirects);
  /// Runs `work` in a fork, which leaves no core file. Call this while no other thread is at work.
  /// With `own_group`, a terminal's Ctrl-C does not reach it, and whatever it starts is killed with it.
  explicit Process(const std::function<void()>& work, bool own_group = false);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Termination wait();
  /// Nothing while it runs.
  std::optional<Termination> poll();
  void kill() const;
  /// Its resident memory, with that of its own children.
  int64_t megabytes() const;

 private:
  pid_t pid_ = 0;
  bool own_group_ = false;
  std::optional<Termination> end_;
};

/// In a child: it is killed when the thread that started it ends.
void die_with_parent();

/// Replaces this process with a program. Throws std::system_error.
[[noreturn]] void become(const std::vector<std::string>& arguments);

struct Finished {
  bool succeeded;
  /// Standard output and error together.
  std::string output;
};

/// Runs a program to its end, with no input.
Finished run_program(const std::vector<std::string>& arguments);

/// Of what a process printed, past any blank ones at the end.
std::string last_line(std::string_view text);

/// Throws std::system_error.
std::array<int, 2> socket_pair();

// Each is false if the other end is gone.
bool send_all(int socket, std::span<const std::byte> bytes);
bool receive_all(int socket, std::span<std::byte> bytes);
/// A message is its size, and then its bytes.
bool send_message(int socket, std::span<const std::byte> message);
bool receive_message(int socket, std::vector<std::byte>& message);

}  // namespace spmdcheck::detail
