#pragma once

// Descriptors that come from another process.

#include "base/fd.h"

namespace twinvm {

/// As `send` on a Unix socket. If `enclosed` is not empty, the peer gets it with the first byte.
ssize_t send_with(int socket, ByteView bytes, const Fd& enclosed, int flags);

/// As `recv`, without waiting. If a descriptor came with the bytes, it replaces `enclosed`.
ssize_t receive_with(int socket, ByteSpan bytes, Fd& enclosed);

/// The inherited descriptor that a path of the form /dev/fd/N names, which children then no longer
/// inherit. Empty for any other path. Opening that path would not do for a socket or a tap.
Fd claim_descriptor(std::string_view path);

}  // namespace twinvm
