#pragma once

#include <sys/types.h>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/kernels/run/job.h"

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
  ~TorchProcess() { stop(); }

  const std::string& version() const { return version_; }

  /// Gives it the very inputs of a job on one rank.
  void prepare(const Job& job, const std::string& op, bool deterministic);
  /// The seconds that this many calls take.
  double time(int64_t count);

 private:
  void send(const void* data, size_t size);
  void receive(const std::function<void(const JsonNode&)>& take);
  [[noreturn]] void died() const;
  void stop();

  File printed_ = scratch_file();
  int socket_ = -1;
  pid_t child_ = 0;
  std::string version_;
};

}  // namespace spmdcheck::detail
