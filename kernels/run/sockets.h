// Whole messages, over a stream socket between two processes.
#pragma once

#include <array>

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

/// Throws std::system_error.
std::array<int, 2> socket_pair();

// Each is false if the other end is gone.
bool send_message(int socket, const Bytes& message);
bool receive_message(int socket, Bytes& message);

}  // namespace spmdcheck::detail
