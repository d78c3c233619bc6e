// A fault that outlives the worker process that found it.
#pragma once

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

/// From here on, processes that this one forks can leave it a fault.
void share_pending_fault();
/// The fault that they left, if any, which is then forgotten.
Fault take_pending_fault();

/// Ends this process, and leaves a fault to whoever listens. It allocates nothing.
[[noreturn]] void exit_with(FaultKind kind, std::string_view message);

/// While one exists, its fault is the job's if the worker dies, and the worker has only a few seconds left.
/// It is for a rank that has failed, and waits for others that may never return. Outside a worker it does
/// nothing.
class PendingFault {
 public:
  explicit PendingFault(const Fault& fault);
  PendingFault(const PendingFault&) = delete;
  PendingFault& operator=(const PendingFault&) = delete;
  ~PendingFault();

 private:
  bool is_first_;
  unsigned seconds_left_ = 0;
};

}  // namespace spmdcheck::detail
