#pragma once

// Questions about the host's network, none of which changes it or sends anything.

#include "world/request.h"

namespace twinvm::world {

/// The replies to the Ops of those names.
Reply ask_routes(ByteView request);
Reply ask_interface(const Request& request);

bool is_own_address(Bytes address);

}  // namespace twinvm::world
