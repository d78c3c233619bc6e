#pragma once

#include <cstdlib>
#include <functional>
#include <string_view>

namespace mock {

/// The variable MOCK names the way in which the machine behaves.
inline bool is(std::string_view name) {
  const char* chosen = std::getenv("MOCK");
  return chosen != nullptr && name == chosen;
}

/// Puts work on this thread's stream. It is tried at every query, until it returns true.
void enqueue(std::function<bool()> work);
void drop_work();

}  // namespace mock
