#pragma once

// The sockets that only move bytes: those that TwinVM was started with, and the pairs of version 1.

#include "platforms/process/call.h"

namespace twinvm::process {

/// Serves the call in hand, whose first argument is such a socket, or is no socket.
Result serve_plain_socket(Call& call);
/// Serves socket or socketpair as version 1 did.
Result make_socket_of_version_1(Call& call);

/// Nothing for a transfer that is the same as on a pair.
std::optional<Result> serve_inherited_socket(Call& call, Handle handle);

/// Stores as much as the buffer in argument `index` holds, which the next argument says. Returns
/// how much that was.
int put_cut(Call& call, std::size_t index, ByteView value);

}  // namespace twinvm::process
