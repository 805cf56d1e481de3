#pragma once

// The data of the requests about sockets.

#include <sys/socket.h>

#include <functional>
#include <vector>

#include "world/request.h"

namespace twinvm::world {

/// Who is at each end of a connection.
struct Ends {
  Bytes name;
  Bytes peer;  ///< Empty while it is being made.
  ucred credentials{};

  Bytes pack() const;
  static Ends unpack(ByteView bytes);
};

/// What is sent or received, on any socket but one for TCP, whose bytes go bare.
struct Envelope {
  Bytes data;
  Bytes address;                            ///< Its sender's, when it is received.
  Bytes control;                            ///< Apart from what follows.
  std::vector<InheritedDescriptor> rights;  ///< To send one, its handle is enough.
  ucred credentials{};

  Bytes pack() const;
  static Envelope unpack(ByteView bytes);
};

constexpr bool has_envelope(int domain, int type) {
  return domain == AF_UNIX || type != SOCK_STREAM;
}

/// Visits the level, type and data of each item of control data. False if one is malformed.
bool for_each_control(ByteView control, const std::function<void(int, int, ByteView)>& visit);
void append_control(Bytes& control, int level, int type, ByteView data);

}  // namespace twinvm::world
