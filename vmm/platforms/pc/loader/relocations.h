#pragma once

#include <vector>

#include "base/address.h"

namespace twinvm::pc {

/// The fields of a Linux that depend on its virtual address, each as its distance from kHigherHalf.
/// That is also its physical address, until the kernel is moved.
struct Relocations {
  std::vector<std::uint32_t> wide;
  std::vector<std::uint32_t> inverse;  ///< Distances from the code to what does not move with it.
  std::vector<std::uint32_t> narrow;

  bool empty() const { return wide.empty() && narrow.empty(); }

  /// Follows code that has been copied to another place.
  void follow(VirtualAddress from, std::size_t size, VirtualAddress to);

  /// `image` starts at what was physical address 0 before the move.
  void apply(ByteSpan image, std::uint64_t slide) const;

  void serialize(auto& archive) { archive(wide, inverse, narrow); }
};

/// Reads what follows the ELF file in a bzImage. Throws an Error for a field beyond `end`.
Relocations read_relocations(ByteView table, PhysicalAddress start, PhysicalAddress end);

}  // namespace twinvm::pc
