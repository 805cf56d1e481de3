#pragma once

// The control data of sendmsg and recvmsg.

#include "platforms/process/sockets/socket.h"

namespace twinvm::process {

/// A message with no data, and with no reference to its rights. Throws a Refusal.
Message parse_control(Call& call, const Socket& socket, ByteView control);

/// What a receiver has asked to be told of a UDP packet that never left the guest.
Bytes describe_packet(const Socket& sender, const Socket& receiver, ByteView given,
                      ByteView target);

struct Control {
  Bytes bytes;
  bool truncated = false;
};

/// Gives the caller as many of the message's descriptors as there is room to name, and drops the
/// rest.
Control make_control(Call& call, const Socket& socket, const Message& message, std::size_t room,
                     int flags);

}  // namespace twinvm::process
