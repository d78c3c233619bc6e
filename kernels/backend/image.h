// Loading a shared library from memory. It is inline because the modules use it too.
#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace spmdcheck::detail {

/// A path at which this process and its children can read `image`, for as long as they live.
/// It is never reused, since the loader takes two libraries at one path for the same.
inline std::string path_of_image(std::string_view image) {
  const int file = memfd_create("spmdcheck", 0);
  for (size_t done = 0; done < image.size() || file < 0;) {
    const ssize_t count = file < 0 ? -1 : write(file, image.data() + done, image.size() - done);
    if (count < 0) throw std::system_error(errno, std::generic_category(), "cannot load a module");
    done += count;
  }
  return "/proc/self/fd/" + std::to_string(file);
}

inline void* open_library(const std::string& path, int scope = RTLD_LOCAL) {
  void* library = dlopen(path.c_str(), RTLD_NOW | scope);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

template <class Function = void>
Function* symbol_in(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw std::runtime_error(std::string("the module does not define ") + name);
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace spmdcheck::detail
