#pragma once

#include <sys/types.h>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/json.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {

class JsonNode;

/// PyTorch, in a Python of its own that lasts for the run.
class TorchProcess {
 public:
  /// PyTorch raised an error for this call; others may yet work.
  struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  /// Throws InputError if this Python has no PyTorch that can run there.
  TorchProcess(const std::string& python, Backend backend, int threads);
  TorchProcess(const TorchProcess&) = delete;
  TorchProcess& operator=(const TorchProcess&) = delete;
  ~TorchProcess();

  const std::string& version() const { return version_; }

  /// Gives it the very inputs of a job on one rank.
  void prepare(const Job& job, const std::string& op, bool deterministic);
  /// The seconds that this many calls take.
  double time(int64_t count);

 private:
  void send(const Json& request) const;
  void receive(const std::function<void(const JsonNode&)>& take);
  [[noreturn]] void died() const;
  [[noreturn]] void refuse(const std::string& python, const std::string& cause) const;

  MemoryFile printed_;
  int socket_ = -1;
  std::optional<Process> child_;
  std::string version_;
};

}  // namespace spmdcheck::detail
