// Sharing a run's rules and claims between processes that each read all of them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck {
struct Op;
}

namespace spmdcheck::detail {

class Source;

/// So many rules of a file, in a row, are tried together.
inline constexpr int64_t kRulesTogether = 256;

struct Share {
  int index = 0;
  int count = 1;
};

/// Deals out rules and claims, the same way in every process. Rules that are tried together stay together, so
/// results are those of a run that is not shared.
class ShareDealer {
 public:
  /// Each level shares out what the one before it keeps.
  explicit ShareDealer(const std::vector<Share>& levels);

  /// Takes the next rule's op and its number in its file, or null for a claim. Gives its position in the
  /// whole run, if it is this process's.
  std::optional<int64_t> deal(const Op* op, int64_t number);

 private:
  struct Level {
    int own;
    std::vector<int64_t> loads;
    std::map<const Op*, int64_t> owners = {};
  };

  std::vector<Level> levels_;
  int64_t dealt_ = 0;
};

/// How many of the sources' rules and claims `dealer` would keep.
int64_t own_count(const std::vector<Source>& sources, ShareDealer dealer);

/// Of their text, wherever it was read from.
uint64_t fingerprint_of(const std::vector<Source>& sources);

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
