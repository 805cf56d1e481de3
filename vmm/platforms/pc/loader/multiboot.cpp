#include "platforms/pc/loader/multiboot.h"

#include <algorithm>

#include "base/error.h"

namespace twinvm::pc {
namespace {

constexpr std::uint32_t kMultibootMagic = 0x1bad'b002;
constexpr std::size_t kSearchLimit = 8 * kKiB;

/// The lower half of the flags are demands. The first three, for aligned modules, a memory map and
/// a video mode, are met or may be answered with "none".
constexpr std::uint32_t kUnknownDemands = 0xfff8;
constexpr std::uint32_t kHasAddresses = 1 << 16;

struct Start {
  std::uint32_t magic, flags, checksum;
};

struct Addresses {
  std::uint32_t header, load, load_end, bss_end, entry;
};

MultibootHeader read_flat(ByteView file, std::size_t header_offset) {
  const auto at = load<Addresses>(file, header_offset + sizeof(Start));
  if (at.header < at.load || at.header - at.load > header_offset) {
    fail("the addresses in the Multiboot header make no sense");
  }
  const ByteView rest = file.subspan(header_offset - (at.header - at.load));
  const std::size_t size = at.load_end == 0 ? rest.size() : at.load_end - at.load;
  if (size > rest.size()) fail("the Multiboot image is truncated");
  const std::uint64_t with_bss = std::max(at.bss_end, at.load) - at.load;
  return {Segment{PhysicalAddress{at.load}, copy_of(rest.first(size)), std::max(size, with_bss)},
          VirtualAddress{at.entry}};
}

}  // namespace

std::optional<MultibootHeader> find_multiboot_header(ByteView file) {
  const std::size_t limit = std::min(file.size(), kSearchLimit);
  for (std::size_t offset = 0; fits(offset, sizeof(Start), limit); offset += alignof(Start)) {
    const auto start = load<Start>(file, offset);
    if (start.magic != kMultibootMagic || start.magic + start.flags + start.checksum != 0) continue;
    if ((start.flags & kUnknownDemands) != 0) {
      fail("the Multiboot header demands unknown features ({:#x})", start.flags & kUnknownDemands);
    }
    return (start.flags & kHasAddresses) != 0 ? read_flat(file, offset) : MultibootHeader{};
  }
  return std::nullopt;
}

}  // namespace twinvm::pc
