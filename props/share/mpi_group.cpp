#include <thread>
#include <utility>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/props/search/search.h"
#include "spmdcheck/props/share/share.h"

namespace spmdcheck::detail {
namespace {

/// Not a smart pointer, since only `finalize` may end MPI.
Wire* wire = nullptr;

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atoi(text) : 0;
}

int fair_cores() {
  const int here = std::max({number_in("OMPI_COMM_WORLD_LOCAL_SIZE"), number_in("MPI_LOCALNRANKS"), 1});
  return std::max(static_cast<int>(std::thread::hardware_concurrency()) / here, 1);
}

}  // namespace

MpiGroup::MpiGroup(bool may_use_mpi) {
  if (!may_use_mpi || !under_mpirun() || number_in("OMPI_COMM_WORLD_SIZE") == 1 || number_in("PMI_SIZE") == 1)
    return;
  try {
    wire = open_mpi().release();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string(error.what()) + "; with --no-mpi, each process does all the work");
  }
  share_ = {wire->rank(), wire->size()};
}

int MpiGroup::thread_count(int jobs) const {
  const int allowed = detail::thread_count(jobs);
  return jobs > 0 || share_.count == 1 ? allowed : std::min(allowed, fair_cores());
}

bool MpiGroup::is_confined() const { return share_.count > 1 && detail::thread_count(0) < fair_cores(); }

std::vector<std::string> MpiGroup::gather(std::string text) {
  if (!leads()) {
    wire->send(0, Channel::jobs, pack(text));
    return {};
  }
  std::vector<std::string> texts = {std::move(text)};
  for (int rank = 1; rank < share_.count; ++rank)
    texts.push_back(unpack<std::string>(wire->receive(rank, Channel::jobs)));
  return texts;
}

void MpiGroup::broadcast(const Bytes& message) {
  for (int rank = 0; rank < share_.count; ++rank) {
    if (rank != share_.index) wire->send(rank, Channel::data, message);
  }
}

std::optional<Bytes> MpiGroup::listen() {
  if (share_.count == 1 || !wire->has_message(Channel::data)) return std::nullopt;
  return wire->receive(kAnyone, Channel::data);
}

void MpiGroup::finalize() { delete std::exchange(wire, nullptr); }

}  // namespace spmdcheck::detail
