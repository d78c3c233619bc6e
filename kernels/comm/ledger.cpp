#include <fmt/core.h>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

std::string text_of(const Terms& terms) {
  const std::string elements = fmt::format("{} x {}", terms.count, name_of(terms.dtype));
  switch (terms.kind) {
    case Exchange::all_gather:
      return fmt::format("all_gather({})", elements);
    case Exchange::broadcast:
      return fmt::format("broadcast({}, root {})", elements, terms.root);
    case Exchange::all_reduce:
    case Exchange::reduce_scatter:
      return fmt::format("{}({}, {})", name_of(terms.kind), elements, name_of(terms.reduction));
    default:
      return fmt::format("{}({})", name_of(terms.kind), name_of(terms.dtype));
  }
}

}  // namespace

std::string_view name_of(Exchange kind) {
  constexpr std::array<std::string_view, 7> kNames = {
      "all_gather", "all_reduce", "reduce_scatter", "broadcast", "all_to_all", "connect", "finish"};
  return kNames[static_cast<size_t>(kind)];
}

void Ledger::announce(const Entry& entry) {
  const Bytes message = pack(entry);
  for (int other = 0; other < std::ssize(queues_); ++other) {
    if (other != entry.from) wire_.send(other, Channel::ledger, message);
  }
  queues_[entry.from].push_back(entry);
}

void Ledger::listen(int from) {
  auto entry = unpack<Entry>(wire_.receive(from, Channel::ledger));
  queues_[entry.from].push_back(std::move(entry));
}

std::optional<std::vector<Ledger::Entry>> Ledger::take_group_of(int rank) {
  if (queues_[rank].empty() || queues_[rank].front().terms.kind == Exchange::finish) return std::nullopt;
  const std::vector<int> members = queues_[rank].front().members;
  for (const int member : members) {
    if (queues_[member].empty() || queues_[member].front().members != members) return std::nullopt;
  }
  std::vector<Entry> entries;
  for (const int member : members) {
    entries.push_back(std::move(queues_[member].front()));
    queues_[member].pop_front();
  }
  return entries;
}

/// Nothing can be matched at present. If every rank has spoken, nothing ever will be.
void Ledger::require_hope(const Group& group) const {
  if (std::ranges::any_of(queues_, [](const auto& queue) { return queue.empty(); })) return;
  std::string text = fmt::format("rank {} would wait for ever:", group.members[group.rank]);
  for (const std::deque<Entry>& queue : queues_) {
    const Entry& entry = queue.front();
    text += entry.terms.kind == Exchange::finish
                ? fmt::format("\nrank {} has finished", entry.from)
                : fmt::format("\nrank {} waits in {} of ranks {}", entry.from, text_of(entry.terms),
                              join(entry.members, ", ", [](int member) { return std::to_string(member); }));
  }
  throw CommError(text);
}

void Ledger::require_match(const Entry& a, int a_rank, const Entry& b, int b_rank) {
  const auto essence = [](const Terms& t) { return std::tie(t.kind, t.count, t.dtype, t.reduction, t.root); };
  if (essence(a.terms) != essence(b.terms)) {
    throw CommError(fmt::format("rank {} calls {}, but rank {} calls {}", a.from, text_of(a.terms), b.from,
                                text_of(b.terms)));
  }
  if (a.terms.kind == Exchange::all_to_all && a.terms.send_counts[b_rank] != b.terms.receive_counts[a_rank]) {
    throw CommError(fmt::format("in an all_to_all, rank {} sends {} elements to rank {}, which expects {}",
                                a.from, a.terms.send_counts[b_rank], b.from, b.terms.receive_counts[a_rank]));
  }
}

Bytes Ledger::agree(const Group& group, const Terms& terms, Bytes note) {
  announce({wire_.rank(), group.members, terms, std::move(note)});
  for (;;) {
    if (auto entries = take_group_of(wire_.rank())) {
      // Every rank tests every pair, so that all go on or none does.
      for (int a = 0; a < group.size(); ++a) {
        for (int b = 0; b < group.size(); ++b) require_match((*entries)[a], a, (*entries)[b], b);
      }
      return std::move(entries->front().note);
    }
    bool moved = false;
    for (int rank = 0; rank < std::ssize(queues_) && !moved; ++rank) moved = take_group_of(rank).has_value();
    if (moved) continue;
    require_hope(group);
    listen(kAnyone);
  }
}

std::optional<int> Ledger::failed_rank() {
  while (wire_.has_message(Channel::ledger)) listen(kAnyone);
  for (const std::deque<Entry>& queue : queues_) {
    if (!queue.empty() && queue.back().failed) return queue.back().from;
  }
  return std::nullopt;
}

void Ledger::finish(bool failed) {
  announce({wire_.rank(), {}, {}, {}, failed});
  // One rank at a time: a rank that has heard from all may already be announcing its next job.
  for (int rank = 0; rank < std::ssize(queues_); ++rank) {
    const std::deque<Entry>& queue = queues_[rank];
    while (queue.empty() || queue.back().terms.kind != Exchange::finish) listen(rank);
  }
}

}  // namespace spmdcheck::detail
