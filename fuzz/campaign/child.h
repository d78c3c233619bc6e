#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace spmdcheck::detail {

/// A file in memory, which children inherit. It needs no room on any disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {});
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// Throws std::system_error.
void write_to(int descriptor, std::string_view bytes);

/// A forked process, which a terminal's Ctrl-C does not reach, and which ends when its parent does.
class Child {
 public:
  /// An exception that leaves `work` is printed after `kUncaught`, and the child aborts. Call this while no
  /// other thread is at work.
  explicit Child(const std::function<std::string()>& work);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Kills it, and all that it started.
  ~Child();

  /// Its wait status, once it has ended. This does not wait.
  std::optional<int> poll();
  void kill() const;
  /// With its own children.
  int64_t megabytes() const;

  /// What `work` returned; and all that it printed.
  std::string answer() const;
  std::string printed() const;

 private:
  MemoryFile answer_;
  MemoryFile printed_;
  pid_t pid_;
  std::optional<int> status_;
};

inline constexpr std::string_view kUncaught = "uncaught exception: ";

/// Runs `work`; prints an exception that leaves it, and aborts.
void abort_on_exception(const std::function<void()>& work);

/// Between polls.
void nap();

}  // namespace spmdcheck::detail
