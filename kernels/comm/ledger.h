#pragma once

#include <deque>
#include <optional>

#include "spmdcheck/kernels/comm/transport.h"

namespace spmdcheck::detail {

/// The ranks disagree on a collective, or can never all reach it. The message names them.
class CommError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Keeps collectives from hanging. Before each one, and when it is done, a rank tells every other what it is
/// doing. So each can work out what all are waiting for, with no timeouts, even across groups.
class Ledger {
 public:
  /// For the first `ranks` ranks of the wire.
  Ledger(Wire& wire, int ranks) : wire_(wire), queues_(ranks) {}

  /// Waits until the whole group has come to the same collective, and returns the first rank's `note`.
  /// Throws CommError.
  Bytes agree(const Group& group, const Terms& terms, Bytes note = {});

  /// Every rank must call this, whatever went wrong. It waits for all of them, and leaves the wire clear.
  void finish(bool failed = false);

  /// A rank that has finished with a failure, as far as is known without waiting.
  std::optional<int> failed_rank();

 private:
  struct Entry {
    int from = 0;
    std::vector<int> members;
    Terms terms;
    Bytes note;
    bool failed = false;

    static void fields(auto& self, auto& visit) {
      visit(self.from, self.members, self.terms, self.note, self.failed);
    }
  };

  void announce(const Entry& entry);
  void listen(int from);
  /// Removes the entries of the group that `rank` waits in, if all of it has come.
  std::optional<std::vector<Entry>> take_group_of(int rank);
  void require_hope(const Group& group) const;
  static void require_match(const Entry& a, int a_rank, const Entry& b, int b_rank);

  Wire& wire_;
  /// For each rank, what it has announced that is not yet matched.
  std::vector<std::deque<Entry>> queues_;
};

std::string_view name_of(Exchange kind);

}  // namespace spmdcheck::detail
