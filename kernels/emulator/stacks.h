// The stacks of CUDA threads.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace spmdcheck::emulator {

class Stacks {
 public:
  struct Return {
    void operator()(Stacks* stacks) const;
  };
  using Loan = std::unique_ptr<Stacks, Return>;

  /// Waits until a set is free. Linux allows a process too few mappings for every rank of a wide mesh to have
  /// its own, and a launch never waits for another rank.
  static Loan borrow();

  Stacks() = default;
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks();

  /// The one last given back, which is still in the cache.
  uintptr_t take();
  void give_back(uintptr_t stack) { free_.push_back(stack); }

 private:
  std::vector<uintptr_t> all_;
  std::vector<uintptr_t> free_;
};

}  // namespace spmdcheck::emulator
