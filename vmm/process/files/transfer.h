#pragma once

// One step of a read or write, on any kind of description. None blocks: it is EAGAIN instead.

#include <optional>

#include "process/files/files.h"

namespace twinvm::process {

/// Where in a file, if not at its own offset.
using Position = std::optional<std::int64_t>;

/// How much to move in one step.
std::size_t step_size(const Description& description);

// `flags` are the MSG_ flags of recv and send.

Reply read_step(Call& call, Description& description, std::size_t size, Position position,
                int flags = 0);

/// Raises SIGPIPE and SIGXFSZ where Linux does.
std::int64_t write_step(Call& call, Description& description, Bytes bytes, Position position,
                        int flags = 0);

}  // namespace twinvm::process
