#include <numeric>

#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

class LedgerAgreement final : public RankAgreement {
 public:
  LedgerAgreement(Ledger& ledger, const Group& group, const Terms& terms)
      : ledger_(ledger), group_(group), terms_(terms) {}

  void obtain() override { ledger_.agree(group_, terms_); }
  Bytes share(Bytes bytes) override { return ledger_.agree(group_, {Exchange::connect}, std::move(bytes)); }

 private:
  Ledger& ledger_;
  const Group& group_;
  const Terms& terms_;
};

void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

}  // namespace

Communicator::Communicator(const Links& links, const Mesh& mesh, int rank)
    : links_(&links), mesh_(mesh), group_{std::vector<int>(rank_count(mesh)), rank} {
  std::iota(group_.members.begin(), group_.members.end(), 0);
}

Communicator Communicator::along(const std::vector<int>& axes) const {
  const int own = group_.members[group_.rank];
  Communicator part(*links_, mesh_, own);
  std::vector<int>& members = part.group_.members;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) != axes.end()) continue;
    std::erase_if(members,
                  [&](int rank) { return coordinate(mesh_, rank, axis) != coordinate(mesh_, own, axis); });
  }
  part.group_.rank = static_cast<int>(std::find(members.begin(), members.end(), own) - members.begin());
  return part;
}

void Communicator::run(const Terms& terms, const void* send, void* receive, int64_t elements_sent) {
  require(terms.dtype != DType::boolean, "a collective cannot carry bool");
  require(terms.count >= 0, "a collective's count cannot be negative");
  LedgerAgreement agreement(links_->ledger, group_, terms);
  links_->transport.run(links_->device, group_, terms, send, receive, agreement);
  links_->traffic.push_back({terms.kind, elements_sent * width_of(terms.dtype)});
}

void Communicator::all_gather(const void* send, void* receive, int64_t count, DType dtype) {
  run({Exchange::all_gather, count, dtype}, send, receive, count * (size() - 1));
}

void Communicator::all_reduce(const void* send, void* receive, int64_t count, DType dtype,
                              Reduction reduction) {
  const int64_t own = extent_of(count, size(), rank(), Split::balanced).size;
  run({Exchange::all_reduce, count, dtype, reduction}, send, receive, count - own + own * (size() - 1));
}

void Communicator::reduce_scatter(const void* send, void* receive, int64_t count, DType dtype,
                                  Reduction reduction) {
  run({Exchange::reduce_scatter, count, dtype, reduction}, send, receive, count * (size() - 1));
}

void Communicator::broadcast(const void* send, void* receive, int64_t count, DType dtype, int root) {
  require(root >= 0 && root < size(), "a broadcast's root must be a rank of its group");
  run({.kind = Exchange::broadcast, .count = count, .dtype = dtype, .root = root}, send, receive,
      root == rank() ? count * (size() - 1) : 0);
}

void Communicator::all_to_all(const void* send, std::vector<int64_t> send_counts, void* receive,
                              std::vector<int64_t> receive_counts, DType dtype) {
  for (const std::vector<int64_t>* counts : {&send_counts, &receive_counts}) {
    require(std::ssize(*counts) == size() && *std::min_element(counts->begin(), counts->end()) >= 0,
            "an all_to_all needs a count for each rank, and none may be negative");
  }
  const int64_t sent = std::accumulate(send_counts.begin(), send_counts.end(), -send_counts[rank()]);
  run({.kind = Exchange::all_to_all,
       .dtype = dtype,
       .send_counts = std::move(send_counts),
       .receive_counts = std::move(receive_counts)},
      send, receive, sent);
}

ncclComm* Communicator::nccl() {
  const Terms terms{Exchange::connect};
  LedgerAgreement agreement(links_->ledger, group_, terms);
  return links_->transport.nccl(group_, agreement);
}

}  // namespace spmdcheck::detail
