#pragma once

// Giving sockets their addresses, and finding the guest's own by theirs. These throw a Refusal.

#include "platforms/process/sockets/socket.h"

namespace twinvm::process {

Bytes read_address(Call& call, VirtualAddress from, std::int64_t size);
/// Stores as much as there is room for at `to`, and its whole size at `size`.
void put_address(Call& call, VirtualAddress to, VirtualAddress size, ByteView address);
/// What getsockname says.
Bytes shown_name(const Socket& socket);
/// Empty unless it is a local address in the file system.
std::string path_in(ByteView address);

/// The host's socket is bound too, if there is a network.
void bind_socket(Call& call, Socket& socket, Bytes address);
void bind_anywhere(Call& call, Socket& socket);

/// The guest's own socket that what `sender` sends to `address` would reach. Null if there is none.
Socket* find_inside(Call& call, const Socket& sender, ByteView address);
/// The address from which a socket seems to send to one of this host's.
Bytes source_towards(Call& call, const Socket& sender, ByteView address);
/// The same address as a socket of another family writes it. Any address stands for the loopback.
Bytes as_seen_by(const Socket& socket, ByteView address);
/// Why nothing can be sent there, if there is no network.
int error_without_network(const Socket& socket, ByteView address);

}  // namespace twinvm::process
