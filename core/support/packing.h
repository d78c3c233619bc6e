// Values as bytes, for messages between processes that run the same program.
#pragma once

#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace spmdcheck::detail {

using Bytes = std::vector<std::byte>;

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
  } else if constexpr (requires { typename Plain::mapped_type; }) {
    std::vector<std::pair<typename Plain::key_type, typename Plain::mapped_type>> items(value.begin(),
                                                                                        value.end());
    archive(items);
    if constexpr (!std::is_const_v<T>) value = {items.begin(), items.end()};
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
