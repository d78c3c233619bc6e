#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "memory.h"

namespace spmdcheck::emulator {

/// One rank's own copy of the compiled kernel file, so that ranks share no variables, as on real devices.
class Module {
 public:
  /// `image` must outlive this.
  Module(std::string_view image, Memory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// Leaves it as if newly loaded, so that no case depends on the ones before it.
  void refresh();
  void* symbol(const char* name) const;

  /// 0 for an address outside it.
  Place place_of(const void* code) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(code) - base_;
    return offset < size_ ? offset : 0;
  }
  /// Every place is below this.
  size_t size() const { return size_; }
  /// Whether this is a literal, a table or the like, which any thread may read.
  bool is_constant(uintptr_t at) const { return at - base_ < variables_begin_; }

  /// Whether it was compiled with -fsanitize-coverage=trace-cmp.
  bool reports_comparisons() const { return reports_comparisons_; }

  /// Null if the file has no `extern __shared__`.
  Region* dynamic_shared() const { return dynamic_shared_; }
  /// Those of every kernel.
  const std::vector<Region*>& static_shared() const { return static_shared_; }

 private:
  void load();
  void add_variables();
  std::string variables() const;

  std::string_view image_;
  Memory& memory_;
  std::string path_;
  void* library_ = nullptr;
  uintptr_t base_ = 0;
  size_t size_ = 0;
  size_t variables_begin_ = 0;
  Region* dynamic_shared_ = nullptr;
  std::vector<Region*> static_shared_;
  bool reports_comparisons_ = false;
  std::string variables_when_loaded_;
  /// Its constructors allocated device memory, or did not finish.
  bool must_reload_ = true;
};

}  // namespace spmdcheck::emulator
