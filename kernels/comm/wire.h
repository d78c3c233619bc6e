// Messages between ranks, in host memory: between threads, or between processes over MPI.
#pragma once

#include <memory>
#include <vector>

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

/// Messages from one rank on one channel arrive in order.
enum class Channel : uint8_t { ledger, data, jobs };

inline constexpr int kAnyone = -1;

class Wire {
 public:
  Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  virtual ~Wire() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// It never waits.
  virtual void send(int to, Channel channel, Bytes message) = 0;
  virtual Bytes receive(int from, Channel channel) = 0;
  /// False if `receive` from anyone would wait. A wire that cannot tell says true.
  virtual bool has_message(Channel /*channel*/) { return true; }
};

/// One for each of `ranks` threads.
std::vector<std::unique_ptr<Wire>> thread_wires(int ranks);

/// The MPI module exports this as "spmdcheck_mpi_wire". It starts MPI, and its destructor ends it.
using MakeWire = Wire*();

}  // namespace spmdcheck::detail
