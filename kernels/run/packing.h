// Values as bytes, for messages between processes that run the same program.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

// A struct that is not trivially copyable lists its members in `static void fields(auto& self, auto& visit)`.

template <class T>
concept Sequence = requires(T items) { items.resize(items.size()); };

template <class Archive, class T>
void visit_value(Archive& archive, T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_trivially_copyable_v<Plain>) {
    archive.bytes(&value, sizeof value);
  } else if constexpr (requires { value.second; }) {
    archive(value.first, value.second);
  } else if constexpr (!Sequence<Plain>) {
    Plain::fields(value, archive);
  } else {
    size_t size = value.size();
    archive.bytes(&size, sizeof size);
    if constexpr (!std::is_const_v<T>) value.resize(size);
    if constexpr (std::is_trivially_copyable_v<typename Plain::value_type>) {
      archive.bytes(value.data(), size * sizeof value[0]);
    } else {
      for (auto& item : value) visit_value(archive, item);
    }
  }
}

struct Packer {
  template <class... T>
  void operator()(const T&... values) {
    (visit_value(*this, values), ...);
  }
  void bytes(const void* data, size_t size) {
    packed.insert(packed.end(), static_cast<const std::byte*>(data),
                  static_cast<const std::byte*>(data) + size);
  }
  Bytes packed;
};

struct Unpacker {
  template <class... T>
  void operator()(T&... values) {
    (visit_value(*this, values), ...);
  }
  void bytes(void* data, size_t size) {
    if (size > rest.size()) throw std::runtime_error("a message between processes was cut short");
    if (size > 0) std::memcpy(data, rest.data(), size);
    rest = rest.subspan(size);
  }
  std::span<const std::byte> rest;
};

template <class T>
Bytes pack(const T& value) {
  Packer packer;
  packer(value);
  return std::move(packer.packed);
}

template <class T>
T unpack(std::span<const std::byte> bytes) {
  T value{};
  Unpacker{bytes}(value);
  return value;
}

}  // namespace spmdcheck::detail
