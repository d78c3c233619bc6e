#pragma once

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/process.h"

namespace spmdcheck::detail {

/// A fork in a process group of its own, which ends when its parent does, and whose output is kept.
class Child {
 public:
  /// It aborts if an exception leaves `work`.
  explicit Child(const std::function<std::string()>& work);

  Process& process() { return process_; }
  /// What `work` returned; and all that it printed.
  std::string answer() const { return contents_of(answer_.descriptor()); }
  std::string printed() const { return contents_of(printed_.descriptor()); }

 private:
  MemoryFile answer_;
  MemoryFile printed_;
  Process process_;
};

/// Between polls.
void nap();

}  // namespace spmdcheck::detail
