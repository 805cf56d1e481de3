#pragma once

// One step of a read or write, on any kind of description. None blocks: it is EAGAIN instead.

#include <optional>

#include "platforms/process/files/files.h"

namespace twinvm::process {

/// Where in a file, if not at its own offset.
using Position = std::optional<std::int64_t>;

/// Throws Refusal{EINVAL} if it is negative or overflows.
Position advanced(Position position, std::uint64_t done);
inline Position given(std::int64_t offset) { return advanced(offset, 0); }

/// What a descriptor refers to, which must be open for reading, or for writing.
Description& source(Call& call, int fd);
Description& sink(Call& call, int fd);

bool has_type(const Description& description, mode_t type);
bool is_storage(const Description& description);

/// Throws Refusal{EAGAIN} instead if the description or the MSG_ flags say not to wait.
Result wait_until_ready(Call& call, const Description& description, unsigned events, int flags = 0);

inline Result so_far(Call& call) { return static_cast<std::int64_t>(call.progress().done); }

/// How much to move in one step.
std::size_t step_size(const Description& description);
/// The same for a write. More than a pipe has room for would only be copied in vain.
std::size_t step_size(Call& call, const Description& sink);

// `flags` are the MSG_ flags of recv and send. `direct` is as for kDirectTransfer, or 0.

Reply read_step(Call& call, Description& description, std::size_t size, Position position,
                int flags = 0, std::int64_t direct = 0);

/// Raises SIGPIPE and SIGXFSZ where Linux does.
std::int64_t write_step(Call& call, Description& description, Bytes bytes, Position position,
                        int flags = 0, std::int64_t direct = 0);

}  // namespace twinvm::process
