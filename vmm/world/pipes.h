#pragma once

#include <optional>

#include "base/bytes.h"

namespace twinvm::world {

/// A pipe or FIFO of the host's, as its reader finds it.
struct PipeState {
  Bytes waiting;
  int capacity = 0;
  bool has_writer = false;
  bool hung_up = false;  ///< It has had one, and has none now.

  void serialize(auto& archive) { archive(waiting, capacity, has_writer, hung_up); }
};

/// Takes nothing out of the pipe. Unset if `reader` is not one, or the host refuses.
std::optional<PipeState> peek_pipe(int reader);

/// Gives an empty pipe the bytes and the capacity that another had.
void refill_pipe(int writer, const PipeState& state, std::string_view what);

}  // namespace twinvm::world
