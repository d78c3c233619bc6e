#include "spmdcheck/kernels/runtime/network.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <span>

#include "spmdcheck/kernels/backend/reduce.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

using Participants = std::vector<Operation*>;

struct TypeInfo {
  const char* name;
  size_t bytes;
  void (*reduce)(std::span<const std::byte* const>, std::byte*, size_t, Reduction);
};

template <class Format>
constexpr TypeInfo type_info(const char* name) {
  return {name, sizeof(Format::encode({})), detail::reduce_as<Format>};
}

constexpr std::array kTypes = {
    type_info<detail::Stored<int8_t>>("int8"),    type_info<detail::Stored<uint8_t>>("uint8"),
    type_info<detail::Stored<int32_t>>("int32"),  type_info<detail::Stored<uint32_t>>("uint32"),
    type_info<detail::Stored<int64_t>>("int64"),  type_info<detail::Stored<uint64_t>>("uint64"),
    type_info<detail::Float16>("float16"),        type_info<detail::Stored<float>>("float32"),
    type_info<detail::Stored<double>>("float64"), type_info<detail::BFloat16>("bfloat16")};

bool reduces(NcclCall call) { return call <= NcclCall::reduce_scatter; }

bool has_root(NcclCall call) {
  using enum NcclCall;
  return call == reduce || call == broadcast || call == gather || call == scatter;
}

/// One block of a receive buffer, and what it is made from: a copy of one range, or a reduction of several.
struct Delivery {
  Range to;
  std::vector<Range> from;
};

std::vector<Delivery> deliveries_of(const Participants& participants) {
  const Operation& first = *participants[0];
  const size_t bytes = first.bytes();
  std::vector<Delivery> deliveries;
  for (size_t rank = 0; rank < participants.size(); ++rank) {
    const Range to = participants[rank]->to;
    const size_t own = rank * bytes;
    if (to.at == 0) continue;
    if (reduces(first.call)) {
      deliveries.push_back({to, {}});
      for (const Operation* source : participants)
        deliveries.back().from.push_back(source->from + (first.call == NcclCall::reduce_scatter ? own : 0));
    } else if (first.call == NcclCall::broadcast || first.call == NcclCall::scatter) {
      deliveries.push_back(
          {to, {participants[first.other]->from + (first.call == NcclCall::scatter ? own : 0)}});
    } else {
      for (size_t source = 0; source < participants.size(); ++source) {
        deliveries.push_back({to + source * bytes,
                              {participants[source]->from + (first.call == NcclCall::all_to_all ? own : 0)}});
      }
    }
  }
  return deliveries;
}

/// All is read before any is written, since a call may be in place.
void deliver(const Operation& how, const std::vector<Delivery>& deliveries) {
  constexpr std::array kOps = {Reduction::sum, Reduction::prod, Reduction::max, Reduction::min,
                               Reduction::avg};
  const size_t bytes = how.bytes();
  detail::Bytes staged(deliveries.size() * bytes);
  for (size_t i = 0; i < deliveries.size(); ++i) {
    std::vector<const std::byte*> terms;
    for (const Range& range : deliveries[i].from) terms.push_back(range.data());
    if (terms.size() == 1) {
      std::memcpy(&staged[i * bytes], terms[0], bytes);
    } else {
      kTypes[how.type].reduce(terms, &staged[i * bytes], how.count, kOps[how.reduction]);
    }
  }
  for (size_t i = 0; i < deliveries.size(); ++i) {
    std::memcpy(deliveries[i].to.data(), &staged[i * bytes], bytes);
    inherit_written(deliveries[i].to, deliveries[i].from, bytes);
  }
}

void split(const Participants& participants) {
  for (const Operation* own : participants) {
    if (own->created == nullptr) continue;
    *own->created = {derive_seed(derive_seed(own->comm.id, own->comm.splits), own->other), 0, 0};
    for (const Operation* other : participants) {
      if (other->other != own->other) continue;
      ++own->created->size;
      if (std::pair(other->key, other->comm.rank) < std::pair(own->key, own->comm.rank)) ++own->created->rank;
    }
  }
}

class Network {
 public:
  void open(int ranks) {
    posted_.assign(ranks, nullptr);
    left_.assign(ranks, false);
    members_.clear();
    verdict_ = {};
  }

  Fault complete(int rank, std::vector<Operation>& operations) {
    std::unique_lock lock(mutex_);
    posted_[rank] = &operations;
    for (const Operation& op : operations) members_[{op.comm.id, op.comm.rank}] = rank;
    advance(operations);
    changed_.wait(lock, [&] { return verdict_ || !waits(rank); });
    const bool stuck = waits(rank);
    posted_[rank] = nullptr;
    return stuck ? verdict_ : Fault{};
  }

  void leave(int rank, bool failed) {
    const std::lock_guard lock(mutex_);
    left_[rank] = true;
    if (failed && !verdict_) verdict_ = {FaultKind::cut_off, "rank " + std::to_string(rank) + " failed"};
    advance({});
  }

 private:
  bool waits(size_t rank) const {
    return posted_[rank] != nullptr &&
           std::ranges::any_of(*posted_[rank], [](const Operation& op) { return !op.done; });
  }

  /// The first operation still to do that passes `test`, of some rank of a communicator.
  template <class Test>
  Operation* first_of(uint64_t comm, int comm_rank, const Test& test) const {
    const auto member = members_.find({comm, comm_rank});
    if (member == members_.end() || posted_[member->second] == nullptr) return nullptr;
    for (Operation& op : *posted_[member->second]) {
      if (!op.done && op.comm.id == comm && op.comm.rank == comm_rank && test(op)) return &op;
    }
    return nullptr;
  }

  /// The calls that go with `own`, if all have been made. Collectives match in order, and so do the sends
  /// and receives between two ranks.
  Participants party_of(Operation& own) const {
    if (own.call >= NcclCall::send) {
      Operation* peer = first_of(own.comm.id, own.other, [&](const Operation& op) {
        return op.call >= NcclCall::send && op.call != own.call && op.other == own.comm.rank;
      });
      return peer == nullptr              ? Participants{}
             : own.call == NcclCall::send ? Participants{&own, peer}
                                          : Participants{peer, &own};
    }
    Participants participants;
    for (int rank = 0; rank < own.comm.size; ++rank) {
      participants.push_back(
          first_of(own.comm.id, rank, [](const Operation& op) { return op.call < NcclCall::send; }));
      if (participants.back() == nullptr) return {};
    }
    return participants;
  }

  bool carry_out(const Participants& participants) {
    const Operation& first = *participants[0];
    for (const Operation* other : participants) {
      const bool same = (other->call == first.call || first.call == NcclCall::send) &&
                        other->count == first.count && other->type == first.type &&
                        other->reduction == first.reduction && other->comm.size == first.comm.size &&
                        (!has_root(first.call) || other->other == first.other);
      if (same) continue;
      const auto line = [](const Operation& op) {
        return "\nrank " + std::to_string(op.comm.rank) + " calls " + op.text();
      };
      verdict_ = {FaultKind::mismatch, "the ranks' NCCL calls do not match:" + line(first) + line(*other)};
      return false;
    }
    if (first.call == NcclCall::send) {
      if (first.count > 0) deliver(first, {{participants[1]->to, {first.from}}});
    } else if (first.call == NcclCall::split) {
      split(participants);
    } else if (first.call != NcclCall::init) {
      deliver(first, deliveries_of(participants));
    }
    for (Operation* op : participants) op->done = true;
    return true;
  }

  /// Whatever else could be matched has been, so only a rank's new calls can complete anything.
  void advance(std::span<Operation> operations) {
    bool moved = false;
    for (Operation& op : operations) {
      const Participants participants = op.done || verdict_ ? Participants{} : party_of(op);
      moved |= !participants.empty() && carry_out(participants);
    }
    if (!verdict_) look_for_deadlock();
    if (moved || verdict_) changed_.notify_all();
  }

  void look_for_deadlock() {
    std::string lines;
    for (size_t rank = 0; rank < posted_.size(); ++rank) {
      if (!left_[rank] && !waits(rank)) return;
    }
    for (size_t rank = 0; rank < posted_.size(); ++rank) {
      lines += "\nrank " + std::to_string(rank);
      if (left_[rank]) {
        lines += " has returned";
      } else {
        lines += " waits in " +
                 std::ranges::find_if(*posted_[rank], [](const Operation& op) { return !op.done; })->text();
      }
    }
    verdict_ = {.kind = FaultKind::hang, .message = "the ranks wait for ever:" + lines, .is_shared = true};
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::vector<Operation>*> posted_;
  std::vector<bool> left_;
  /// Which of those each rank of each communicator is.
  std::map<std::pair<uint64_t, int>, int> members_;
  /// Once set, nothing more completes.
  Fault verdict_;
};

Network network;

}  // namespace

size_t Operation::bytes() const { return count * kTypes[type].bytes; }

std::string_view Operation::name() const {
  constexpr std::array kNames = {"ncclAllReduce",    "ncclReduce",    "ncclReduceScatter", "ncclBroadcast",
                                 "ncclAllGather",    "ncclAlltoAll",  "ncclGather",        "ncclScatter",
                                 "ncclCommInitRank", "ncclCommSplit", "ncclSend",          "ncclRecv"};
  return kNames[static_cast<size_t>(call)];
}

std::string Operation::text() const {
  constexpr std::array kOps = {"sum", "prod", "max", "min", "avg"};
  std::string text(name());
  if (call != NcclCall::init && call != NcclCall::split) {
    text += "(" + std::to_string(count) + " x " + kTypes[type].name;
    if (reduces(call)) text += std::string(", ") + kOps[reduction];
    if (has_root(call) || call >= NcclCall::send)
      text += (has_root(call) ? ", root " : ", peer ") + std::to_string(other);
    text += ")";
  }
  return site.empty() ? text : text + " at " + std::string(site);
}

void open_network(int ranks) { network.open(ranks); }

void complete(std::vector<Operation>& operations) {
  if (current->loops) current->loops->note_exchange();
  if (const Fault fault = network.complete(current->seat, operations)) fail(fault.kind, fault.message);
}

void leave_network(bool failed) { network.leave(current->seat, failed); }

}  // namespace spmdcheck::emulator
