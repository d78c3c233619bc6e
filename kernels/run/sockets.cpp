#include "spmdcheck/kernels/run/sockets.h"

#include <sys/socket.h>

#include <cerrno>

#include "spmdcheck/core/support/process.h"

namespace spmdcheck::detail {
namespace {

template <class Byte, class Transfer>
bool transfer_all(std::span<Byte> rest, const Transfer& transfer) {
  while (!rest.empty()) {
    const ssize_t count = transfer(rest.data(), rest.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    rest = rest.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("cannot start a worker");
  return ends;
}

bool send_message(int socket, const Bytes& message) {
  const auto write = [&](const std::byte* data, size_t size) {
    return send(socket, data, size, MSG_NOSIGNAL);
  };
  const size_t size = message.size();
  return transfer_all(std::as_bytes(std::span<const size_t>(&size, 1)), write) &&
         transfer_all(std::span(message), write);
}

bool receive_message(int socket, Bytes& message) {
  const auto read = [&](std::byte* data, size_t size) { return recv(socket, data, size, 0); };
  size_t size = 0;
  if (!transfer_all(std::as_writable_bytes(std::span(&size, 1)), read)) return false;
  message.resize(size);
  return transfer_all(std::span(message), read);
}

}  // namespace spmdcheck::detail
