// What `<<<>>>` and `__shared__` are rewritten to.
#pragma once

#include <type_traits>

#include "emulator.h"

namespace spmdcheck::emulator {

template <class T>
struct Shared {
  constexpr Shared() : before{}, none{}, after{} {}
  char before[kSharedGap];
  union {
    char none;
    T value;
  };
  char after[kSharedGap];
};

template <class Body>
SPMDCHECK_INLINE void run_body(const Grid& grid, const char* name, const Body& body) {
  run_grid(
      grid, name, [](const void* arguments) { (*static_cast<const Body*>(arguments))(); }, &body,
      sizeof body);
}

/// For a kernel that is overloaded, or whose template arguments are deduced.
template <class Invoke>
struct Launch {
  template <class... Arguments>
  SPMDCHECK_INLINE void operator()(Arguments... arguments) const {
    run_body(grid, name, [invoke = invoke, arguments...] { invoke(arguments...); });
  }
  Grid grid;
  const char* name;
  Invoke invoke;
};

/// For any other: arguments are converted on the host, once, as in a real launch.
template <class Invoke, class... Parameters>
struct TypedLaunch {
  SPMDCHECK_INLINE void operator()(Parameters... arguments) const {
    run_body(untyped.grid, untyped.name, [kernel = kernel, arguments...] { kernel(arguments...); });
  }
  template <class... Arguments, std::enable_if_t<(sizeof...(Arguments) < sizeof...(Parameters)), int> = 0>
  SPMDCHECK_INLINE void operator()(Arguments... with_defaults_left_out) const {
    untyped(with_defaults_left_out...);
  }
  void (*kernel)(Parameters...);
  Launch<Invoke> untyped;
};

struct AddressOf {
  template <class... Parameters>
  auto operator()(void (*kernel)(Parameters...)) const {
    return kernel;
  }
};

template <class Invoke, class... Parameters>
TypedLaunch<Invoke, Parameters...> typed(void (*kernel)(Parameters...), const Launch<Invoke>& untyped) {
  return {kernel, untyped};
}

/// `name_it(f)` is `f(kernel)`, and `invoke(arguments...)` is `kernel(arguments...)`.
template <class NameIt, class Invoke>
auto configure(const char* name, NameIt name_it, Invoke invoke, const Grid& grid) {
  if constexpr (std::is_invocable_v<NameIt, AddressOf>) {
    return typed(name_it(AddressOf{}), Launch<Invoke>{grid, name, invoke});
  } else {
    return Launch<Invoke>{grid, name, invoke};
  }
}

}  // namespace spmdcheck::emulator

// The emulator finds this, like every `spmdcheck_shared_NAME`, by its symbol.
alignas(128) inline spmdcheck::emulator::Shared<
    char[spmdcheck::emulator::kMostSharedBytes]> spmdcheck_dynamic_shared;
