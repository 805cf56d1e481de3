#pragma once

#include <string>
#include <vector>

namespace twinvm::control {

struct GroupOptions {
  std::vector<std::string> sockets;  ///< Each is PATH, or HOST:PATH.
  std::string via = "ssh";  ///< A shell's words that run a command on the host which follows them.
};

/// Pauses all members, saves them, and lets them go on. None has then received what another has not
/// sent.
void checkpoint_group(const GroupOptions& options);

/// The hidden command that joins stdin and stdout to the socket that the first line names.
int relay_to_member();

}  // namespace twinvm::control
