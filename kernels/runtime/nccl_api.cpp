// NCCL's calls, and the rules that one rank can break by itself.
#include <atomic>
#include <cstring>

#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/runtime/api.h"

namespace spmdcheck::emulator {
namespace {

thread_local std::vector<Operation> grouped;
thread_local int group_depth = 0;
thread_local std::string_view group_began;

const ncclComm& usable(ncclComm_t comm, std::string_view site) {
  if (comm == nullptr || comm->size == 0) {
    fail(FaultKind::bad_call,
         "the NCCL call at " + std::string(site) + " is given a communicator that " +
             (comm == nullptr ? "is null; call.comm() has one only with --rule" : "was destroyed"));
  }
  return *comm;
}

/// Finds the buffers, which must be apart or else just where an in-place call has them.
void resolve(Operation& op) {
  using enum NcclCall;
  if (op.call == init || op.call == split || op.count == 0) return;
  const bool is_root = op.comm.rank == op.other;
  const size_t all = op.comm.size;
  const size_t sent = op.call == receive                                   ? 0
                      : op.call == broadcast                               ? is_root
                      : op.call == scatter                                 ? is_root * all
                      : op.call == reduce_scatter || op.call == all_to_all ? all
                                                                           : 1;
  const size_t received = op.call == send                                  ? 0
                          : op.call == reduce                              ? is_root
                          : op.call == gather                              ? is_root * all
                          : op.call == all_gather || op.call == all_to_all ? all
                                                                           : 1;
  const size_t bytes = op.bytes();
  const std::string text = op.text();
  if (sent > 0) op.from = device_range(op.send, sent * bytes, false, {text, ""});
  if (received > 0) op.to = device_range(op.receive, received * bytes, true, {text, ""});
  begin_work(op.stream, {op.name(), op.site});
  use_range(*current, op.from, sent * bytes, false);
  use_range(*current, op.to, received * bytes, true);

  const bool overlap = op.from.at < op.to.at + received * bytes && op.to.at < op.from.at + sent * bytes;
  const size_t own = op.comm.rank * bytes;
  const bool in_place = op.from.at + (sent > received ? own : 0) == op.to.at + (received > sent ? own : 0);
  if (overlap && (!in_place || op.call == all_to_all))
    fail(FaultKind::bad_call, op.text() + " has buffers that overlap, but not as an in-place call may");
}

ncclResult_t flush() {
  std::vector<Operation> operations = std::exchange(grouped, {});
  for (Operation& op : operations) resolve(op);
  complete(operations);
  return ncclSuccess;
}

ncclResult_t post(const Operation& op) {
  grouped.push_back(op);
  return group_depth > 0 ? ncclSuccess : flush();
}

ncclResult_t post(NcclCall call, std::string_view site, const void* send, void* receive, size_t count,
                  ncclDataType_t type, ncclComm_t comm, cudaStream_t stream, int other = 0,
                  ncclRedOp_t reduction = ncclSum) {
  constexpr size_t kMostElements = size_t{1} << 48;
  const Operation op{call, usable(comm, site), site,  send, receive, count,
                     type, reduction,          other, 0,    nullptr, stream};
  if (static_cast<unsigned>(type) > ncclBfloat16 || static_cast<unsigned>(reduction) > ncclAvg)
    fail(FaultKind::bad_call, "the NCCL call at " + std::string(site) + " has an unknown type or operation");
  if (other < 0 || other >= comm->size)
    fail(FaultKind::bad_call, op.text() + " names a rank outside its " + std::to_string(comm->size));
  if (count > kMostElements) fail(FaultKind::bad_call, op.text() + " has a negative or huge count");
  // NCCL drops an empty collective, but an empty Send still waits for its Recv.
  return count == 0 && call < NcclCall::send ? ncclSuccess : post(op);
}

}  // namespace

void require_no_group() {
  if (group_depth > 0)
    fail(FaultKind::bad_call, "the ncclGroupStart at " + std::string(group_began) + " is never ended");
}

void forget_group() {
  grouped.clear();
  group_depth = 0;
}

}  // namespace spmdcheck::emulator

using namespace spmdcheck::emulator;

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess ? "no error" : "NCCL error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<uint64_t> issued = 0;
  const uint64_t number = ++issued;
  *id = {};
  std::memcpy(id->internal, &number, sizeof number);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  const std::string_view site = SPMDCHECK_SITE;
  if (rank < 0 || rank >= ranks)
    fail(FaultKind::bad_call,
         "the ncclCommInitRank at " + std::string(site) + " names a rank outside its size");
  *comm = &this_rank().comms.emplace_back(ncclComm{0, rank, ranks});
  std::memcpy(&(*comm)->id, id.internal, sizeof(uint64_t));
  return post({NcclCall::init, **comm, site});
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* part, ncclConfig_t* /*config*/) {
  const std::string_view site = SPMDCHECK_SITE;
  const ncclComm parent = usable(comm, site);
  ++comm->splits;
  *part = color == NCCL_SPLIT_NOCOLOR ? nullptr : &this_rank().comms.emplace_back();
  return post(
      {.call = NcclCall::split, .comm = parent, .site = site, .other = color, .key = key, .created = *part});
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm != nullptr && current != nullptr) comm->size = 0;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  *count = usable(comm, SPMDCHECK_SITE).size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = usable(comm, SPMDCHECK_SITE).rank;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  if (group_depth++ == 0) group_began = SPMDCHECK_SITE;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) {
    fail(FaultKind::bad_call, "the ncclGroupEnd at " + std::string(SPMDCHECK_SITE) + " ends no group");
  }
  return --group_depth == 0 ? flush() : ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::all_reduce, SPMDCHECK_SITE, send, receive, count, type, comm, stream, 0, op);
}

ncclResult_t ncclReduce(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::reduce, SPMDCHECK_SITE, send, receive, count, type, comm, stream, root, op);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::reduce_scatter, SPMDCHECK_SITE, send, receive, count, type, comm, stream, 0, op);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::broadcast, SPMDCHECK_SITE, send, receive, count, type, comm, stream, root);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::all_gather, SPMDCHECK_SITE, send, receive, count, type, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* send, void* receive, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  return post(NcclCall::all_to_all, SPMDCHECK_SITE, send, receive, count, type, comm, stream);
}

ncclResult_t ncclGather(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::gather, SPMDCHECK_SITE, send, receive, count, type, comm, stream, root);
}

ncclResult_t ncclScatter(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return post(NcclCall::scatter, SPMDCHECK_SITE, send, receive, count, type, comm, stream, root);
}

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return post(NcclCall::send, SPMDCHECK_SITE, send, nullptr, count, type, comm, stream, peer);
}

ncclResult_t ncclRecv(void* receive, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return post(NcclCall::receive, SPMDCHECK_SITE, nullptr, receive, count, type, comm, stream, peer);
}
