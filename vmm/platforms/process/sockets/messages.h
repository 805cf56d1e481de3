#pragma once

// Sending and receiving on a Socket.

#include "platforms/process/files/buffers.h"
#include "platforms/process/files/description.h"
#include "platforms/process/sockets/socket.h"

namespace twinvm::process {

/// What came with the bytes. The caller gets a reference to each of the rights.
struct Receipt {
  Message message;  ///< Without its data.
  bool truncated = false;
};

// These serve the call in hand, whose first argument is the socket. `flags` are the MSG_ flags.
Result receive_message(Call& call, Socket& socket, const Buffers& buffers, int flags,
                       Receipt& receipt);
/// `extras` has no data, and `address` may be empty. A reference is taken to each of the rights.
Result send_message(Call& call, Socket& socket, const Buffers& buffers, int flags,
                    const Message& extras, ByteView address);
Result read_socket(Call& call, const Description& description, const Buffers& buffers);
Result write_socket(Call& call, const Description& description, const Buffers& buffers);

// One step, as in files/transfer.h.
Reply take_bytes(ProcessTree& tree, ObjectId id, std::size_t size, int flags);
std::int64_t give_bytes(Call& call, ObjectId id, Bytes bytes);

}  // namespace twinvm::process
