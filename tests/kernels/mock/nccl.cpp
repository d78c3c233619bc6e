// NCCL between threads or processes, with each message a file in the folder MOCK_FOLDER.
#include <nccl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "mock.h"
#include "spmdcheck/kernels/backend/reduce.h"

// NOLINTBEGIN(readability-*): NCCL's names
struct ncclComm {
  std::string id;
  int rank;
  int size;
  /// How many messages have gone to each peer, and come from it.
  std::vector<int> sent = std::vector<int>(size);
  std::vector<int> received = std::vector<int>(size);
  int collectives = 0;
};

namespace {

namespace fs = std::filesystem;
using spmdcheck::DType;

thread_local std::vector<std::function<bool()>> receipts;
thread_local int group_depth = 0;

/// The harness makes the first collective itself.
bool is_lost(const ncclComm& comm) { return mock::is("lost_connection") && comm.collectives > 1; }

size_t width_of(ncclDataType_t type) {
  if (type == ncclInt64 || type == ncclFloat64) return 8;
  return type == ncclChar ? 1 : type == ncclFloat16 || type == ncclBfloat16 ? 2 : 4;
}

std::string path_of(const ncclComm& comm, int from, int to, int number) {
  const char* folder = std::getenv("MOCK_FOLDER");
  return (folder != nullptr ? folder : ".") + ("/" + comm.id) + "-" + std::to_string(from) + "-" +
         std::to_string(to) + "-" + std::to_string(number);
}

void send(ncclComm& comm, int peer, const void* data, size_t bytes) {
  const std::string path = path_of(comm, comm.rank, peer, comm.sent[peer]++);
  std::ofstream(path + ".part").write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
  fs::rename(path + ".part", path);
}

void expect(ncclComm& comm, int peer, void* data, size_t bytes) {
  receipts.emplace_back([&comm, data, bytes, path = path_of(comm, peer, comm.rank, comm.received[peer]++)] {
    std::ifstream file(path);
    if (!file || is_lost(comm)) return false;
    file.read(static_cast<char*>(data), static_cast<std::streamsize>(bytes));
    return fs::remove(path);
  });
}

void wait_here() {
  for (const auto& arrived : std::exchange(receipts, {})) {
    while (!arrived()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

/// NCCL waits in the call while it connects, and after that on the stream.
ncclResult_t complete() {
  if (group_depth > 0) return ncclSuccess;
  if (!mock::is("waits_on_stream") && !mock::is("lost_connection")) return wait_here(), ncclSuccess;
  for (auto& arrived : std::exchange(receipts, {})) mock::enqueue(std::move(arrived));
  return ncclSuccess;
}

void gather(ncclComm& comm, const void* own, void* all, size_t bytes) {
  for (int peer = 0; peer < comm.size; ++peer) {
    send(comm, peer, own, bytes);
    expect(comm, peer, static_cast<char*>(all) + peer * bytes, bytes);
  }
}

/// Leaves the sum of `count` elements from `first` on, of `whole`.
ncclResult_t sum(ncclComm& comm, const void* own, void* out, size_t whole, size_t first, size_t count,
                 ncclDataType_t type, ncclRedOp_t op) {
  if (op != ncclSum) return ncclInvalidArgument;
  std::vector<std::byte> all(comm.size * whole * width_of(type));
  gather(comm, own, all.data(), whole * width_of(type));
  wait_here();
  std::vector<const std::byte*> terms(comm.size);
  for (int peer = 0; peer < comm.size; ++peer)
    terms[peer] = all.data() + (peer * whole + first) * width_of(type);
  const DType dtype = type == ncclInt64      ? DType::int64
                      : type == ncclInt32    ? DType::int32
                      : type == ncclBfloat16 ? DType::bfloat16
                                             : DType::float32;
  spmdcheck::detail::with_format(dtype, [&]<class Format>(Format) {
    spmdcheck::detail::reduce_as<Format>(terms, static_cast<std::byte*>(out), count,
                                         spmdcheck::Reduction::sum);
  });
  return ncclSuccess;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSystemError ? "system error" : result == ncclRemoteError ? "remote error" : "misuse";
}
const char* ncclGetLastError(ncclComm_t) { return "mock"; }
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = is_lost(*comm) ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (std::to_string(getpid()) + "." + std::to_string(std::random_device()())).copy(id->internal, 64);
  return ncclSuccess;
}

/// As NCCL does, it refuses two ranks on one GPU of one host.
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  if (mock::is("no_start") || (mock::is("no_start_on_one_rank") && rank == 1)) return ncclSystemError;
  *comm = new ncclComm{id.internal, rank, ranks};
  int device = 0;
  cudaGetDevice(&device);
  const char* host = std::getenv("NCCL_HOSTID");
  const size_t own = std::hash<std::string>()(host != nullptr ? host : "") + device;
  std::vector<size_t> all(ranks);
  gather(**comm, &own, all.data(), sizeof own);
  wait_here();
  return std::count(all.begin(), all.end(), own) == 1 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  mock::drop_work();
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return ++group_depth, ncclSuccess; }
ncclResult_t ncclGroupEnd() { return --group_depth, complete(); }

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t) {
  return send(*comm, peer, data, count * width_of(type)), ncclSuccess;
}
ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t) {
  return expect(*comm, peer, data, count * width_of(type)), complete();
}
ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t) {
  ++comm->collectives;
  if (!mock::is("carries_nothing")) gather(*comm, own, all, count * width_of(type));
  return complete();
}
ncclResult_t ncclAllReduce(const void* own, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t) {
  return sum(*comm, own, out, count, 0, count, type, op);
}
ncclResult_t ncclReduceScatter(const void* own, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t) {
  return sum(*comm, own, out, comm->size * count, comm->rank * count, count, type, op);
}
ncclResult_t ncclBroadcast(const void* own, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t) {
  for (int peer = 0; comm->rank == root && peer < comm->size; ++peer)
    send(*comm, peer, own, count * width_of(type));
  return expect(*comm, root, out, count * width_of(type)), complete();
}
// NOLINTEND(readability-*)
