#pragma once

#include <string>

#include "spmdcheck/kernels/comm/wire.h"
#include "spmdcheck/props/search/share.h"

namespace spmdcheck::detail {

/// The processes that mpirun started, or this one alone. At most one in a program.
class MpiGroup {
 public:
  /// Throws std::runtime_error under mpirun, if MPI cannot be used.
  explicit MpiGroup(bool may_use_mpi);
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;
  /// Without `finalize`, MPI is left running. That makes mpirun end the others, where they would wait for
  /// ever.
  ~MpiGroup() = default;

  const Share& share() const { return share_; }
  bool leads() const { return share_.index == 0; }
  /// `jobs`, or for 0 this process's part of the machine's cores.
  int thread_count(int jobs) const;
  /// Whether it may use fewer cores than that part.
  bool is_confined() const;

  /// The leader gets every member's text, in order, and the others get nothing.
  std::vector<std::string> gather(std::string text);

  void broadcast(const Bytes& message);
  /// The next message that another member told, if one has come.
  std::optional<Bytes> listen();

  void finalize();

 private:
  Share share_;
};

}  // namespace spmdcheck::detail
