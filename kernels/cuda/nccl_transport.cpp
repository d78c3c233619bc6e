// The NCCL back end. It is built twice: against NCCL, and against the emulator's.
#include <nccl.h>

#include <cstring>
#include <map>

#include "spmdcheck/kernels/comm/comm.h"

namespace spmdcheck::detail {
namespace {

std::string text_of(ncclResult_t result) {
  const std::string detail = ncclGetLastError(nullptr);
  return ncclGetErrorString(result) + (detail.empty() ? "" : " (" + detail + ")");
}

/// Only a misuse is the kernel's. Any other error may follow from what happened to another rank.
Fault fault_of(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return {};
  const bool is_misuse = result == ncclInvalidArgument || result == ncclInvalidUsage;
  return {is_misuse ? FaultKind::bad_call : FaultKind::cut_off, "NCCL reports: " + text_of(result)};
}

void check(ncclResult_t result) {
  if (const Fault fault = fault_of(result)) throw FaultError(fault.kind, fault.message);
}

void check_start(ncclResult_t result) {
  if (result != ncclSuccess) throw FaultError(FaultKind::broken, "NCCL cannot start: " + text_of(result));
}

ncclDataType_t type_of(DType dtype) {
  constexpr std::array kTypes = {ncclFloat64, ncclFloat32, ncclFloat16, ncclBfloat16, ncclInt64, ncclInt32};
  return kTypes.at(static_cast<size_t>(dtype));
}

ncclRedOp_t op_of(Reduction reduction) {
  constexpr std::array kOps = {ncclSum, ncclAvg, ncclProd, ncclMax, ncclMin};
  return kOps.at(static_cast<size_t>(reduction));
}

/// ncclAlltoAll needs equal counts. The ranks have agreed on theirs, so both ends leave out an empty part.
void all_to_all(const Terms& terms, const void* send, void* receive, ncclComm_t comm, cudaStream_t stream) {
  const auto* from = static_cast<const std::byte*>(send);
  auto* to = static_cast<std::byte*>(receive);
  check(ncclGroupStart());
  for (int peer = 0; peer < std::ssize(terms.send_counts); ++peer) {
    const int64_t sent = terms.send_counts[peer];
    const int64_t received = terms.receive_counts[peer];
    if (sent > 0) check(ncclSend(from, sent, type_of(terms.dtype), peer, comm, stream));
    if (received > 0) check(ncclRecv(to, received, type_of(terms.dtype), peer, comm, stream));
    from += sent * width_of(terms.dtype);
    to += received * width_of(terms.dtype);
  }
  check(ncclGroupEnd());
}

class NcclTransport final : public Transport {
 public:
  NcclTransport() = default;
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  ~NcclTransport() override { NcclTransport::abort(); }

  Fault poll() override {
    for (const auto& [members, comm] : comms_) {
      ncclResult_t result = ncclSuccess;
      const ncclResult_t asked = ncclCommGetAsyncError(comm, &result);
      if (Fault fault = fault_of(asked != ncclSuccess ? asked : result)) return fault;
    }
    return {};
  }

  /// Unlike ncclCommDestroy, this does not wait for the other ranks.
  void abort() override {
    for (const auto& [members, comm] : comms_) ncclCommAbort(comm);
    comms_.clear();
  }

  void run(Device& device, const Group& group, const Terms& terms, const void* send, void* receive,
           RankAgreement& agreement) override {
    agreement.obtain();
    ncclComm_t comm = nccl(group, agreement);
    cudaStream_t stream = device.stream();
    const ncclDataType_t type = type_of(terms.dtype);
    switch (terms.kind) {
      case Exchange::all_gather:
        return check(ncclAllGather(send, receive, terms.count, type, comm, stream));
      case Exchange::all_reduce:
        return check(ncclAllReduce(send, receive, terms.count, type, op_of(terms.reduction), comm, stream));
      case Exchange::reduce_scatter:
        return check(
            ncclReduceScatter(send, receive, terms.count, type, op_of(terms.reduction), comm, stream));
      case Exchange::broadcast:
        return check(ncclBroadcast(send, receive, terms.count, type, terms.root, comm, stream));
      default:
        return all_to_all(terms, send, receive, comm, stream);
    }
  }

  /// Making one takes a good part of a second, so each group's is kept.
  ncclComm* nccl(const Group& group, RankAgreement& agreement) override {
    if (const auto found = comms_.find(group.members); found != comms_.end()) return found->second;
    ncclUniqueId id{};
    if (group.rank == 0) check_start(ncclGetUniqueId(&id));
    const std::span<const std::byte> own = std::as_bytes(std::span(&id, 1));
    std::memcpy(&id, agreement.share({own.begin(), own.end()}).data(), sizeof id);
    ncclComm_t comm = nullptr;
    check_start(ncclCommInitRank(&comm, group.size(), id, group.rank));
    return comms_[group.members] = comm;
  }

 private:
  std::map<std::vector<int>, ncclComm_t> comms_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Transport* spmdcheck_nccl_transport() {
  return new NcclTransport;
}

}  // namespace spmdcheck::detail
