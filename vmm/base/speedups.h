#pragma once

namespace twinvm {

/// The optimisations that `--without` turns off. No result may depend on them.
struct Speedups {
  bool waypoints = true;  ///< See engine/rendezvous/waypoint.h.
  bool lending = true;    ///< A large checkpoint is not copied to be staged.
  bool shortcuts = true;  ///< See platforms/process/shortcuts/.
  bool read_back = true;  ///< A read does not wait for the promised writes to its file.
};

}  // namespace twinvm
