#pragma once

#include <optional>

#include "platforms/pc/loader/kernel.h"

namespace twinvm::pc {

struct MultibootHeader {
  /// What to load, if the header says so itself. Otherwise the image is ELF.
  std::optional<Segment> flat;
  VirtualAddress flat_entry;
};

/// Looks for a header of Multiboot 1. Throws an Error if it asks for something that is not on
/// offer.
std::optional<MultibootHeader> find_multiboot_header(ByteView file);

}  // namespace twinvm::pc
