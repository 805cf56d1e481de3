#pragma once

#include "platforms/pc/disk_image.h"
#include "platforms/pc/guest.h"
#include "tools/launch/boot.h"

namespace twinvm::launch {

/// All of a PC that can be found out, opened and refused without KVM.
struct PcParts {
  pc::Configuration configuration;  ///< Its disks have no handles yet.
  pc::SymbolTable symbols;
  std::vector<pc::DiskImage> disks;
};

PcParts gather_parts(const BootOptions& options);

/// Hands the disks and the network to the World.
std::unique_ptr<Guest> assemble(PcParts parts, Fd frames, HostWorld& host);

std::filesystem::path kernel_cache();

/// How long the search of a disk for its kernel may take.
Duration search_patience();

}  // namespace twinvm::launch
