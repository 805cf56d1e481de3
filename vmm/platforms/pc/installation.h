#pragma once

#include "engine/replica/memory.h"
#include "platforms/pc/configuration.h"
#include "world/world.h"

namespace twinvm::pc {

/// The kernel that is in RAM.
struct Installed {
  Landmarks landmarks;
  VirtualAddress entry;
  bool is_first = true;  ///< It is the Configuration's, whose symbols therefore hold.
  Checksum secret = 0;   ///< Random, and unknown to the guest.

  void serialize(auto& archive) { archive(landmarks, entry, is_first, secret); }
};

/// Puts the configuration's kernel into RAM, with the World's randomness.
Installed install_first(const Configuration& configuration, GuestMemory& memory, World& world);

/// The same after a reset, when a disk may have another. Throws Unbootable if it has none.
Installed install_again(const Configuration& configuration, GuestMemory& memory, World& world);

struct Unbootable {
  std::string reason;
};

}  // namespace twinvm::pc
