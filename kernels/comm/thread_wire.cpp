#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

struct Envelope {
  int from;
  Channel channel;
  Bytes message;
};

struct Mailbox {
  std::mutex mutex;
  std::condition_variable arrived;
  std::deque<Envelope> letters;
};

class ThreadWire final : public Wire {
 public:
  ThreadWire(std::shared_ptr<std::vector<Mailbox>> boxes, int rank) : boxes_(std::move(boxes)), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(boxes_->size()); }

  void send(int to, Channel channel, Bytes message) override {
    Mailbox& box = (*boxes_)[to];
    {
      const std::lock_guard lock(box.mutex);
      box.letters.push_back({rank_, channel, std::move(message)});
    }
    box.arrived.notify_one();
  }

  Bytes receive(int from, Channel channel) override {
    Mailbox& box = (*boxes_)[rank_];
    for (std::unique_lock lock(box.mutex);; box.arrived.wait(lock)) {
      const auto found = std::ranges::find_if(box.letters, [&](const Envelope& envelope) {
        return envelope.channel == channel && (from == kAnyone || envelope.from == from);
      });
      if (found == box.letters.end()) continue;
      Bytes message = std::move(found->message);
      box.letters.erase(found);
      return message;
    }
  }

  bool has_message(Channel channel) override {
    Mailbox& box = (*boxes_)[rank_];
    const std::lock_guard lock(box.mutex);
    return std::ranges::any_of(box.letters,
                               [&](const Envelope& envelope) { return envelope.channel == channel; });
  }

 private:
  std::shared_ptr<std::vector<Mailbox>> boxes_;
  int rank_;
};

}  // namespace

std::vector<std::unique_ptr<Wire>> thread_wires(int ranks) {
  const auto boxes = std::make_shared<std::vector<Mailbox>>(ranks);
  std::vector<std::unique_ptr<Wire>> wires;
  wires.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) wires.push_back(std::make_unique<ThreadWire>(boxes, rank));
  return wires;
}

}  // namespace spmdcheck::detail
