#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "spmdcheck/core/support/process.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr const char* kNccl = "libnccl.so.2";
constexpr const char* kPipsNvcc = "nvidia/cu13/bin/nvcc";

/// Each folder of a list, with `below` appended.
Paths within(const std::string& folders, char separator, const char* below) {
  Paths paths;
  std::istringstream stream(folders);
  for (std::string folder; std::getline(stream, folder, separator);) {
    if (folder.starts_with('/')) paths.push_back(fs::path(folder) / below);
  }
  return paths;
}

std::optional<fs::path> first_file(const Paths& paths) {
  std::error_code ignored;
  for (const fs::path& path : paths) {
    if (fs::is_regular_file(path, ignored)) return path;
  }
  return std::nullopt;
}

std::optional<fs::path> nccl_under(const Paths& roots) {
  for (const fs::path& root : roots) {
    if (auto found = first_file({root / "lib" / kNccl, root / "lib64" / kNccl})) return fs::absolute(*found);
  }
  return std::nullopt;
}

Paths pip_folders(const char* below) {
  try {
    return within(run_program({python_program(), "-c", "import sys; print(*sys.path, sep='\\n')"}).output,
                  '\n', below);
  } catch (const std::system_error&) {
    return {};
  }
}

std::optional<fs::path> nccl_of_loader() {
  void* library = dlopen(kNccl, RTLD_LAZY);
  const link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    return std::nullopt;
  return map->l_name;
}

std::optional<fs::path> find_nccl() {
  if (const std::string root = environment_variable("SPMDCHECK_NCCL"); !root.empty()) {
    if (auto found = nccl_under({root})) return found;
    throw std::runtime_error("SPMDCHECK_NCCL names " + root + ", which has no lib/" + kNccl);
  }
  Paths roots = pip_folders("nvidia/nccl");
  std::error_code error;
  if (const fs::path compiler = fs::canonical(find_nvcc().value_or(""), error); !error)
    roots.push_back(compiler.parent_path().parent_path());
  const std::optional<fs::path> found = nccl_under(roots);
  return found ? found : nccl_of_loader();
}

std::optional<fs::path> look_for_nvcc() {
  if (std::string chosen = environment_variable("SPMDCHECK_NVCC"); !chosen.empty()) return chosen;
  Paths places = within(
      environment_variable("PATH") + ":" + environment_variable("CUDA_HOME") + "/bin:/usr/local/cuda/bin",
      ':', "nvcc");
  places.insert(places.begin(), toolchain().nvcc);
  if (std::optional<fs::path> found = first_file(places)) return found;
  places = pip_folders(kPipsNvcc);
  places.push_back(fs::path(cache_folder()) / "nvcc" / kPipsNvcc);
  return first_file(places);
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string cache_folder() {
  const std::string chosen = environment_variable("XDG_CACHE_HOME");
  return (!chosen.empty() ? chosen : environment_variable("HOME") + "/.cache") + "/spmdcheck";
}

std::string& python_program() {
  static std::string chosen = environment_variable("SPMDCHECK_PYTHON");
  if (chosen.empty()) chosen = "python3";
  return chosen;
}

std::string host_compiler() {
  const std::string chosen = environment_variable("SPMDCHECK_CXX");
  return !chosen.empty() ? chosen : "g++";
}

const std::optional<std::string>& find_nvcc() {
  static const std::optional<std::string> kFound = look_for_nvcc();
  return kFound;
}

std::string nvcc() {
  if (const std::optional<std::string>& found = find_nvcc()) return *found;
  throw std::runtime_error(
      "CUDA files are compiled by nvcc, and there is none. It needs no GPU: "
      "pip install 'cuda-toolkit[nvcc,cccl]==13.0.*', or name one in SPMDCHECK_NVCC");
}

const std::optional<std::string>& nccl_library() {
  static const std::optional<std::string> kFound = find_nccl();
  return kFound;
}

}  // namespace spmdcheck::detail
