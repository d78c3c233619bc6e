// Where the ranks' NCCL calls meet.
#pragma once

#include <nccl.h>

#include <string>
#include <vector>

#include "spmdcheck/kernels/analysis/memory/memory.h"

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's name
  uint64_t id;
  int rank;
  int size;
  /// How often it has been split, which gives each part an id of its own.
  uint64_t splits = 0;
};

namespace spmdcheck::emulator {

enum class NcclCall : uint8_t {
  all_reduce,
  reduce,
  reduce_scatter,
  broadcast,
  all_gather,
  all_to_all,
  gather,
  scatter,
  init,
  split,
  send,
  receive,
};

struct Operation {
  NcclCall call;
  ncclComm comm;
  std::string_view site = {};
  const void* send = nullptr;
  void* receive = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclInt8;
  ncclRedOp_t reduction = ncclSum;
  /// The root, the peer, or a split's colour.
  int other = 0;
  /// Of a split.
  int key = 0;
  ncclComm* created = nullptr;
  CUstream_st* stream = nullptr;

  Range from = {};
  Range to = {};
  bool done = false;

  size_t bytes() const;
  /// As in "ncclAllReduce".
  std::string_view name() const;
  /// As in "ncclAllReduce(4 x float32, sum) at mine.cu:7".
  std::string text() const;
};

/// Comes before the threads of a case start.
void open_network(int ranks);
/// Waits until the other ranks have matched all of these. Fails if they disagree, or never can.
void complete(std::vector<Operation>& operations);
/// This thread's rank will call nothing more.
void leave_network(bool failed);

/// Fails if a group is open, and forgets it.
void require_no_group();
void forget_group();

}  // namespace spmdcheck::emulator
