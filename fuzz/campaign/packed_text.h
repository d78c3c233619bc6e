#pragma once

#include "spmdcheck/kernels/run/packing.h"

namespace spmdcheck::detail {

/// `pack` and `unpack`, with the bytes in a string.
template <class T>
std::string packed_text(const T& value) {
  const Bytes bytes = pack(value);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class T>
T unpacked_text(std::string_view text) {
  return unpack<T>(std::as_bytes(std::span(text)));
}

}  // namespace spmdcheck::detail
