#pragma once

// What the families of socket calls share.

#include "platforms/process/files/plain_sockets.h"
#include "platforms/process/sockets/socket.h"

namespace twinvm::process {

/// The Socket in the first argument, or null if that is something else.
Socket* socket_in(Call& call);

/// Serves a call with `kServe` if it is on a Socket.
template <Result (*kServe)(Call&, Socket&)>
Result on_socket(Call& call) {
  Socket* socket = socket_in(call);
  return socket != nullptr ? kServe(call, *socket) : serve_plain_socket(call);
}

/// A wait for a change in the socket, for no longer than its option `timeout` says. Throws
/// Refusal{EAGAIN} if the time is up, or the description or the MSG_ flags say not to wait.
Wait await_socket(Call& call, const Socket& socket, int timeout, int flags = 0);

/// Serves an ioctl.
Result control_socket(Call& call, ObjectId id, std::uint32_t number);

}  // namespace twinvm::process
