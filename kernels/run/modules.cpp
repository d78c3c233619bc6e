#include <cstdlib>
#include <map>
#include <mutex>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/backend/image.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

std::string_view image_of(std::string_view name) {
  if (const std::string_view image = module_image(name, resources()); !image.empty()) return image;
  const char* needed = name == "emulator"        ? "libdw (libdw-dev)"
                       : name.starts_with("cpu") ? "Highway and oneTBB (libhwy-dev libtbb-dev)"
                       : name == "mpi"           ? "MPI (libopenmpi-dev)"
                       : name == "nccl"          ? "the CUDA Toolkit and NCCL"
                                                 : "the CUDA Toolkit";
  throw std::runtime_error(std::string("this spmdcheck was built without ") + needed +
                           ", which this back end needs");
}

/// Empty if it cannot be read.
std::string_view image_at(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, std::string> images;
  const std::lock_guard lock(mutex);
  std::string& image = images[path];
  if (image.empty()) image = contents_at(path);
  return image;
}

/// The library that this variable names, if it is set: another build of some kernels.
std::string_view replacement(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr) return {};
  const std::string_view image = image_at(path);
  if (image.empty())
    throw InputError(printable(path) + ": cannot read the library that " + variable + " names");
  return image;
}

/// A module that needs NCCL then finds it loaded, wherever it was.
void load_nccl() {
  const std::optional<std::string>& path = nccl_library();
  if (!path) {
    throw std::runtime_error(
        "there is no libnccl.so.2; install NCCL or PyTorch, or set SPMDCHECK_NCCL to the folder above its "
        "lib");
  }
  open_library(*path);
}

void* library_of(std::string_view module) {
  static std::mutex mutex;
  static std::map<std::string, void*> loaded;
  const std::lock_guard lock(mutex);
  void*& library = loaded[std::string(module)];
  if (library == nullptr) {
    const std::string path = path_of_image(image_of(module));
    try {
      if (module == "nccl") load_nccl();
#ifdef __x86_64__
      if (module == "emulator" && !__builtin_cpu_supports("avx2"))
        throw std::runtime_error("the processor lacks AVX2");
#endif
      // MPI's own plugins look for its symbols among the program's.
      library = open_library(path, module == "mpi" ? RTLD_GLOBAL : RTLD_LOCAL);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error("cannot load the " + std::string(module) + " back end: " + error.what());
    }
  }
  return library;
}

template <class Function>
Function* entry_of(std::string_view module, const char* symbol) {
  return symbol_in<Function>(library_of(module), symbol);
}

}  // namespace

std::string_view module_image(std::string_view name, std::span<const Resource> among) {
  const char* folder = std::getenv("SPMDCHECK_MODULES");
  const std::string_view other =
      folder != nullptr ? image_at(std::string(folder) + "/libspmdcheck_" + std::string(name) + ".so") : "";
  return !other.empty() ? other : resource(name, among);
}

std::string_view builtin_module(Backend backend) {
  if (backend == Backend::cuda) return image_of("cuda_kernels");
  if (backend == Backend::cpu) {
    const std::string_view other = replacement("SPMDCHECK_CPU_KERNELS");
    return !other.empty() ? other : image_of("cpu_kernels");
  }
  require_backend(backend);
  static const std::string kCompiled = BuiltinSources().module();
  return kCompiled;
}

void require_backend(Backend backend) { image_of(name_of(backend)); }

void load_module(std::string_view name) { library_of(name); }

std::unique_ptr<Platform> open_platform(Backend backend, std::string_view module) {
  return std::unique_ptr<Platform>(entry_of<MakePlatform>(name_of(backend), "spmdcheck_platform")(module));
}

std::unique_ptr<PtxKernels> open_ptx_kernels() {
  return std::unique_ptr<PtxKernels>(entry_of<MakePtxKernels>("emulator", "spmdcheck_ptx_kernels")());
}

std::unique_ptr<Transport> open_nccl(Backend backend) {
  return std::unique_ptr<Transport>(
      entry_of<MakeTransport>(backend == Backend::cuda ? "nccl" : "emulator", "spmdcheck_nccl_transport")());
}

std::unique_ptr<Wire> open_mpi() {
  return std::unique_ptr<Wire>(entry_of<MakeWire>("mpi", "spmdcheck_mpi_wire")());
}

bool under_mpirun() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr ||
         std::getenv("PMIX_RANK") != nullptr;
}

}  // namespace spmdcheck::detail
