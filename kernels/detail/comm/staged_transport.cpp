#include <numeric>
#include <utility>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/kernels/detail/comm/transport.h"
#include "spmdcheck/kernels/detail/reduce.h"

namespace spmdcheck::detail {
namespace {

int64_t elements_sent(const Terms& terms, const Group& group) {
  if (terms.kind == Exchange::all_to_all)
    return std::accumulate(terms.send_counts.begin(), terms.send_counts.end(), int64_t{0});
  if (terms.kind == Exchange::broadcast) return group.rank == terms.root ? terms.count : 0;
  return terms.kind == Exchange::reduce_scatter ? terms.count * group.size() : terms.count;
}

Bytes joined(const std::vector<Bytes>& parts) {
  Bytes whole;
  for (const Bytes& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

Bytes reduced(const std::vector<Bytes>& parts, const Terms& terms) {
  std::vector<const std::byte*> pointers;
  pointers.reserve(parts.size());
  for (const Bytes& part : parts) pointers.push_back(part.data());
  Bytes result(parts[0].size());
  with_format(terms.dtype, [&]<class Format>(Format) {
    reduce_as<Format>(pointers, result.data(), result.size() / width_of(terms.dtype), terms.reduction);
  });
  return result;
}

class StagedTransport final : public Transport {
 public:
  explicit StagedTransport(Wire& wire) : wire_(wire) {}

  void run(Device& device, const Group& group, const Terms& terms, const void* send, void* receive,
           Consent& consent) override {
    Bytes own(elements_sent(terms, group) * width_of(terms.dtype));
    device.download(own.data(), send, own.size());
    consent.obtain();
    const Bytes result = result_of(group, terms, own);
    device.upload(receive, result.data(), result.size());
  }

 private:
  Bytes result_of(const Group& group, const Terms& terms, const Bytes& own) {
    if (terms.kind == Exchange::all_gather || terms.kind == Exchange::broadcast) return gathered(group, own);
    auto next = own.begin();
    const std::vector<Bytes> parts = swap(group, [&](int to) {
      const int64_t count = terms.kind == Exchange::all_to_all ? terms.send_counts[to]
                            : terms.kind == Exchange::reduce_scatter
                                ? terms.count
                                : extent_of(terms.count, group.size(), to, Split::balanced).size;
      const auto first = std::exchange(next, next + count * width_of(terms.dtype));
      return Bytes(first, next);
    });
    if (terms.kind == Exchange::all_to_all) return joined(parts);
    return terms.kind == Exchange::reduce_scatter ? reduced(parts, terms)
                                                  : gathered(group, reduced(parts, terms));
  }

  Bytes gathered(const Group& group, const Bytes& own) {
    return joined(swap(group, [&](int /*to*/) { return own; }));
  }

  /// Gives each rank its part, in order, and returns the parts that they give.
  std::vector<Bytes> swap(const Group& group, const std::function<Bytes(int)>& part_for) {
    std::vector<Bytes> parts(group.size());
    for (int other = 0; other < group.size(); ++other) {
      parts[other] = part_for(other);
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
