#pragma once

#include <functional>
#include <optional>

#include "engine/replica/replica.h"
#include "tools/inject/fault.h"

namespace twinvm::inject {

/// The bytes of a page in the checkpoint image, or none if it stores none for that page.
using ImagePages = std::function<ByteSpan(PageNumber)>;

struct Victim {
  Guest& guest;
  Replica& replica;
  unsigned cpu;  ///< Stopped. Its page tables give addresses their meaning.
  const ImagePages& image;
};

struct Landing {
  VirtualAddress instruction;             ///< Where the processor was.
  std::optional<PhysicalAddress> memory;  ///< The first byte that changed.
  std::optional<Occupant> occupant;
};

/// Where in RAM the byte is that lies `skip` bytes into a place, if it is anywhere at the moment.
std::optional<PhysicalAddress> resolve(const Memory& place, unsigned skip, const Victim& victim);

/// Flips the bits and sets no log bit, as a real fault sets none. Returns nothing, and changes
/// nothing, if the place does not exist at the moment.
std::optional<Landing> flip(const Fault& fault, const Victim& victim);

}  // namespace twinvm::inject
