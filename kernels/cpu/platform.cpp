// Host memory as a device. Work is done when its call returns.
#include "spmdcheck/kernels/backend/platform.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <new>

#include "spmdcheck/kernels/backend/image.h"

namespace spmdcheck::detail {
namespace {

/// Poison lies on both sides of an allocation, to show a write that just misses it.
constexpr size_t kMargin = 64;

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(void* module) : module_(module) {}

  void* allocate(size_t bytes) override {
    auto* block = static_cast<unsigned char*>(operator new(bytes + 2 * kMargin, std::align_val_t{kMargin}));
    std::memset(block, kPoison, bytes + 2 * kMargin);
    allocations_[block + kMargin] = {bytes};
    return block + kMargin;
  }

  void release(void* data) noexcept override {
    auto* begin = static_cast<unsigned char*>(data);
    const Allocation allocation = allocations_.extract(begin).mapped();
    const auto is_poison = [](unsigned char byte) { return byte == kPoison; };
    if (!std::all_of(begin - kMargin, begin, is_poison) ||
        !std::all_of(begin + allocation.bytes, begin + allocation.bytes + kMargin, is_poison))
      overrun_ = allocation.name;
    operator delete(begin - kMargin, std::align_val_t{kMargin});
  }

  void upload(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void download(void* to, const void* from, size_t bytes) override { upload(to, from, bytes); }
  CUstream_st* stream() override { return nullptr; }
  void finish() override {}
  void* symbol(const char* name) override { return symbol_in(module_, name); }
  void label(const Piece& piece, bool /*is_input*/) override {
    allocations_.at(piece.data).name = piece.name;
  }

  Fault fault() const {
    if (overrun_ == nullptr) return {};
    return {FaultKind::bad_access, std::string("it writes outside ") + overrun_};
  }

 private:
  struct Allocation {
    size_t bytes = 0;
    const char* name = "a temporary buffer";
  };

  void* module_;
  std::map<void*, Allocation> allocations_;
  const char* overrun_ = nullptr;
};

class CpuPlatform final : public Platform {
 public:
  explicit CpuPlatform(std::string_view module) : module_(loaded(module)) {}

  std::string name() override { return "cpu"; }
  int devices() override { return 1; }
  bool keeps_communicators() override { return false; }
  void begin(int /*ranks*/) override {}

  RankReport run(const RankSetup& /*setup*/, const std::function<void(Device&)>& body) override {
    CpuDevice device(module_);
    body(device);
    RankReport report;
    report.fault = device.fault();
    return report;
  }

 private:
  /// Once for each image, since it owns a pool of threads.
  static void* loaded(std::string_view image) {
    static std::map<std::string, void*, std::less<>> libraries;
    auto found = libraries.find(image);
    if (found == libraries.end()) found = libraries.emplace(image, open_library(path_of_image(image))).first;
    return found->second;
  }

  void* module_;
};

}  // namespace

extern "C" Platform* spmdcheck_platform(std::string_view module) { return new CpuPlatform(module); }

}  // namespace spmdcheck::detail
