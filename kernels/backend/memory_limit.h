// The limits that `ulimit` puts on memory. It is inline because the modules use it too.
#pragma once

#include <sys/resource.h>

#include <string>

namespace spmdcheck::detail {

/// In bytes, of RLIMIT_DATA or RLIMIT_AS.
inline rlim_t limit_on(decltype(RLIMIT_DATA) resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

/// Under one, an allocation that fails is not evidence against the kernel that made it.
inline bool has_memory_limit() {
  return limit_on(RLIMIT_DATA) != RLIM_INFINITY || limit_on(RLIMIT_AS) != RLIM_INFINITY;
}

inline std::string out_of_memory_text() {
  if (!has_memory_limit()) return "there is not enough memory to run the kernel";
  const bool is_data = limit_on(RLIMIT_DATA) <= limit_on(RLIMIT_AS);
  return "the kernel cannot be run within the limit of " +
         std::to_string(limit_on(is_data ? RLIMIT_DATA : RLIMIT_AS) >> 20) +
         " MiB on memory; raise `ulimit " + (is_data ? "-d`" : "-v`");
}

}  // namespace spmdcheck::detail
