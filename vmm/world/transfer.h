#pragma once

#include "world/request.h"

namespace twinvm::world {

/// Serves read, read_at, write or write_at on a descriptor of the host's, with O_DIRECT if and only
/// if the request asks for it.
Reply transfer_on_host(int fd, const Request& request);

}  // namespace twinvm::world
