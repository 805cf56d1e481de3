#pragma once

// O_ASYNC: SIGIO to a socket's owner. Only connections inside the guest offer it.

#include "platforms/process/call.h"
#include "platforms/process/sockets/socket.h"

namespace twinvm::process {

/// Stops the run if this socket cannot do it.
void set_input_signal(Call& call, Socket& socket, bool wanted);

/// Sends the signal if data has arrived, or if the socket has room again or has been hung up on.
void signal_owner(ProcessTree& tree, Socket& socket, bool has_new_data);

}  // namespace twinvm::process
