#pragma once

// Between a Socket and the host's socket behind it. What the host has received is drawn into the
// inbox as soon as the World tells of it, so a guest that polls has nothing to ask the World.

#include "platforms/process/sockets/socket.h"

namespace twinvm::process {

/// Gives it a socket of the host's, if it has none. False if the guest has no network.
bool go_outside(Call& call, Socket& socket);
/// Sends a request about that socket, which has an address as its `name`.
Reply ask_with_address(Call& call, const Socket& socket, Request request, ByteView address);
/// Returns as a non-blocking connect does.
std::int64_t connect_outside(Call& call, Socket& socket, ByteView address);
/// Returns as a non-blocking send does. `address` may be empty.
std::int64_t send_outside(Call& call, Socket& socket, const Message& message, ByteView address);

/// Draws in as much as the socket has room for.
void draw_in(ProcessTree& tree, Socket& socket);
/// The same for each socket of which the World has news.
void hear_from_sockets(ProcessTree& tree);

/// Puts the host's answers to a netlink request about addresses or routes into the inbox.
std::int64_t ask_for_routes(Call& call, Socket& socket, Bytes request);

}  // namespace twinvm::process
