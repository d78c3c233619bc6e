#include <gtest/gtest.h>

#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

/// What each rank has sent to rank 0.
using Inbox = std::array<std::deque<Bytes>, 3>;

/// Delivers to rank 0 alone, the lowest sender's messages first, and throws where another wire would wait.
class UnfairWire final : public Wire {
 public:
  UnfairWire(Inbox& inbox, int rank) : inbox_(inbox), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(inbox_.size()); }

  void send(int to, Channel /*channel*/, Bytes message) override {
    if (to == 0) inbox_[rank_].push_back(std::move(message));
  }

  Bytes receive(int from, Channel /*channel*/) override {
    for (int sender = 0; rank_ == 0 && sender < size(); ++sender) {
      if (inbox_[sender].empty() || (from != kAnyone && from != sender)) continue;
      Bytes message = std::move(inbox_[sender].front());
      inbox_[sender].pop_front();
      return message;
    }
    throw std::out_of_range("it would wait");
  }

 private:
  Inbox& inbox_;
  int rank_;
};

TEST(Ledger, LeavesAFastRanksNextJobOnTheWire) {
  Inbox inbox;
  UnfairWire slow(inbox, 0);
  UnfairWire fast(inbox, 1);
  UnfairWire last(inbox, 2);
  const Terms terms{Exchange::connect};
  EXPECT_THROW(Ledger(fast, 3).finish(), std::out_of_range);
  EXPECT_THROW(Ledger(fast, 3).agree({{0, 1}, 1}, terms), std::out_of_range);
  EXPECT_THROW(Ledger(last, 3).finish(), std::out_of_range);

  ASSERT_NO_THROW(Ledger(slow, 3).finish());
  EXPECT_EQ(inbox[1].size(), 1U);
  EXPECT_NO_THROW(Ledger(slow, 3).agree({{0, 1}, 0}, terms));
}

}  // namespace
}  // namespace spmdcheck::detail
