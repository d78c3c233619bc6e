#include "stacks.h"

#include <sys/mman.h>

#include <condition_variable>
#include <mutex>

#include "rank.h"

namespace spmdcheck::emulator {
namespace {

constexpr size_t kPage = 4096;

struct Pool {
  Pool() {
    for (Stacks& set : sets) free.push_back(&set);
  }

  std::array<Stacks, 8> sets;
  std::vector<Stacks*> free;
  std::mutex mutex;
  std::condition_variable returned;
};

Pool& pool() {
  static Pool pool;
  return pool;
}

}  // namespace

Stacks::Loan Stacks::borrow() {
  std::unique_lock lock(pool().mutex);
  pool().returned.wait(lock, [] { return !pool().free.empty(); });
  Stacks* set = pool().free.back();
  pool().free.pop_back();
  return Loan(set);
}

void Stacks::Return::operator()(Stacks* stacks) const {
  // A launch that failed left its threads where they were.
  if (stacks->free_.size() < stacks->all_.size()) stacks->free_ = stacks->all_;
  const std::lock_guard lock(pool().mutex);
  pool().free.push_back(stacks);
  pool().returned.notify_one();
}

Stacks::~Stacks() {
  for (const uintptr_t stack : all_) munmap(Range{nullptr, stack}.data() - kPage, kStackBytes + kPage);
}

uintptr_t Stacks::take() {
  if (!free_.empty()) {
    const uintptr_t stack = free_.back();
    free_.pop_back();
    return stack;
  }
  // Little of a stack is ever touched. Without MAP_GROWSDOWN, all of it would count as data.
  void* pages = mmap(nullptr, kStackBytes + kPage, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN, -1, 0);
  if (pages == MAP_FAILED) fail_for_memory();
  mprotect(pages, kPage, PROT_NONE);
  return all_.emplace_back(reinterpret_cast<uintptr_t>(pages) + kPage);
}

}  // namespace spmdcheck::emulator
