// Keeps a chunk for the probe within reach of a 32-bit displacement from all code.

#include "platforms/process/memory/address_space.h"

namespace twinvm::process {
namespace {

/// Leaves half a GiB of the displacement for the data that code refers to.
constexpr std::uint64_t kReach = 3 * kGiB / 2;
/// Code is covered in strides, each with a window this near to its start.
constexpr std::uint64_t kStride = kGiB / 2;
constexpr std::uint64_t kNear = kReach - kStride;
/// An executable reservation of terabytes would otherwise take thousands of windows.
constexpr std::uint64_t kMostCovered = 4 * kGiB;

Range around(VirtualAddress address, std::uint64_t distance) {
  return {address - std::min(address.value, distance), address + distance};
}

}  // namespace

std::optional<VirtualAddress> AddressSpace::window_near(VirtualAddress code) const {
  std::optional<VirtualAddress> nearest;
  std::uint64_t least = kReach + 1;
  for (const VirtualAddress window : windows_) {
    const std::uint64_t distance = std::max(window, code) - std::min(window, code);
    if (distance < least) std::tie(nearest, least) = std::pair{window, distance};
  }
  return nearest;
}

void AddressSpace::open_windows(Range range) {
  const auto try_open = [&](VirtualAddress address) {
    const Range chunk = chunk_around(address);
    if (chunk.start < layout::kLowest || chunk.end > layout::kSystem) return false;
    if (!regions_.is_free(chunk) || tables_.is_bound(address)) return false;
    regions_.assign({.range = chunk, .window = true});
    tables_.open_window(chunk);
    windows_.insert(chunk.start);
    return true;
  };
  const auto cover = [&](VirtualAddress code) {
    const Range near = around(code, kNear);
    const auto window = windows_.lower_bound(near.start);
    if (window != windows_.end() && *window < near.end) return;
    // Heaps and mappings grow upwards, so just below is best, and far above is next best.
    for (VirtualAddress at = code; at >= near.start + 2 * kChunkSize; at = at - kChunkSize) {
      if (try_open(at - kChunkSize)) return;
    }
    for (VirtualAddress at = near.end - kChunkSize; at > code; at = at - kChunkSize) {
      if (try_open(at)) return;
    }
  };
  for (const Region& region : regions_.within(range)) {
    if (!region.allows(PROT_EXEC)) continue;
    for (std::uint64_t at = 0; at < std::min(region.range.size(), kMostCovered); at += kStride) {
      cover(region.range.start + at);
    }
  }
}

/// Gives way to the program. Returns whether there was any window in `range`.
bool AddressSpace::close_windows(Range range) {
  return std::erase_if(windows_, [&](VirtualAddress window) {
           const Range chunk = chunk_around(window);
           if ((chunk & range).empty()) return false;
           regions_.erase(chunk);
           tables_.close_window(chunk);
           return true;
         }) != 0;
}

}  // namespace twinvm::process
