#include "spmdcheck/kernels/backend/reduce.h"
#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

/// One for each rank of the group.
using Parts = std::vector<Bytes>;

int64_t elements_for(int to, const Terms& terms, const Group& group) {
  if (terms.kind == Exchange::all_to_all) return terms.send_counts[to];
  if (terms.kind == Exchange::all_reduce)
    return extent_of(terms.count, group.size(), to, Split::balanced).size;
  return terms.kind == Exchange::broadcast && group.rank != terms.root ? 0 : terms.count;
}

Parts same_for_all(Bytes part, const Group& group) {
  Parts parts(group.size() - 1, part);
  parts.push_back(std::move(part));
  return parts;
}

Parts parts_sent(Device& device, const Group& group, const Terms& terms, const std::byte* send) {
  const auto next_part = [&](int to) {
    Bytes part(elements_for(to, terms, group) * width_of(terms.dtype));
    device.download(part.data(), send, part.size());
    send += part.size();
    return part;
  };
  if (terms.kind == Exchange::all_gather || terms.kind == Exchange::broadcast)
    return same_for_all(next_part(0), group);
  Parts parts(group.size());
  for (int to = 0; to < group.size(); ++to) parts[to] = next_part(to);
  return parts;
}

Bytes reduced(Parts parts, const Terms& terms) {
  std::vector<const std::byte*> pointers;
  pointers.reserve(parts.size());
  for (const Bytes& part : parts) pointers.push_back(part.data());
  with_format(terms.dtype, [&]<class Format>(Format) {
    reduce_as<Format>(pointers, parts[0].data(), parts[0].size() / width_of(terms.dtype), terms.reduction);
  });
  return std::move(parts[0]);
}

class StagedTransport final : public Transport {
 public:
  explicit StagedTransport(Wire& wire) : wire_(wire) {}

  void run(Device& device, const Group& group, const Terms& terms, const void* send, void* receive,
           RankAgreement& agreement) override {
    Parts parts = parts_sent(device, group, terms, static_cast<const std::byte*>(send));
    agreement.obtain();
    auto* to = static_cast<std::byte*>(receive);
    for (const Bytes& part : result_of(group, terms, std::move(parts))) {
      device.upload(to, part.data(), part.size());
      to += part.size();
    }
  }

 private:
  Parts result_of(const Group& group, const Terms& terms, Parts parts) {
    parts = swap(group, std::move(parts));
    if (terms.kind == Exchange::all_reduce)
      return swap(group, same_for_all(reduced(std::move(parts), terms), group));
    if (terms.kind == Exchange::reduce_scatter) return {reduced(std::move(parts), terms)};
    return parts;
  }

  /// Gives each rank its part, in order, and returns the parts that they give.
  Parts swap(const Group& group, Parts parts) {
    for (int other = 0; other < group.size(); ++other) {
      if (other != group.rank) wire_.send(group.members[other], Channel::data, std::move(parts[other]));
    }
    for (int other = 0; other < group.size(); ++other) {
      if (other != group.rank) parts[other] = wire_.receive(group.members[other], Channel::data);
    }
    return parts;
  }

  Wire& wire_;
};

}  // namespace

std::unique_ptr<Transport> staged_transport(Wire& wire) { return std::make_unique<StagedTransport>(wire); }

}  // namespace spmdcheck::detail
