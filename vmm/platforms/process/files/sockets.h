#pragma once

// Sockets other than the guest's own pairs. Each function serves the call in hand.

#include <optional>

#include "platforms/process/files/description.h"

namespace twinvm::process {

Result make_loose_socket(Call& call);
Result serve_loose_socket(Call& call, const LooseSocket& socket);

/// Nothing for a transfer that is the same as on a pair.
std::optional<Result> serve_inherited_socket(Call& call, Handle handle);

/// Stores as much as the buffer in argument `index` holds, which the next argument says. Returns
/// how much that was.
int put_cut(Call& call, std::size_t index, ByteView value);

}  // namespace twinvm::process
