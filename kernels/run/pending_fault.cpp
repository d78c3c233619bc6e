#include "spmdcheck/kernels/run/pending_fault.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>

namespace spmdcheck::detail {
namespace {

constexpr unsigned kGraceSeconds = 5;

struct Page {
  std::atomic<FaultKind> kind = FaultKind::none;
  std::array<char, 2048> message{};
};

/// Shared with the processes that are forked later.
Page* page = nullptr;

bool leave(FaultKind kind, std::string_view message) {
  FaultKind none = FaultKind::none;
  if (page == nullptr || !page->kind.compare_exchange_strong(none, kind)) return false;
  page->message[message.copy(page->message.data(), page->message.size() - 1)] = 0;
  return true;
}

}  // namespace

void share_pending_fault() {
  void* shared = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  page = shared != MAP_FAILED ? new (shared) Page : nullptr;
}

Fault take_pending_fault() {
  return page != nullptr ? Fault{page->kind.exchange(FaultKind::none), page->message.data()} : Fault{};
}

void exit_with(FaultKind kind, std::string_view message) {
  // Ranks often fail together, and the first must have time to write.
  if (!leave(kind, message)) sleep(1);
  _exit(1);
}

PendingFault::PendingFault(const Fault& fault) : is_first_(leave(fault.kind, fault.message)) {
  if (is_first_) seconds_left_ = alarm(kGraceSeconds);
}

PendingFault::~PendingFault() {
  if (!is_first_) return;
  alarm(seconds_left_);
  page->kind = FaultKind::none;
}

}  // namespace spmdcheck::detail
