#pragma once

#include <cstdint>

#include "base/address.h"

/// Four-level page tables. Level 0 maps pages and level 3 is the root.
namespace twinvm::x86::paging {

using Entry = std::uint64_t;

constexpr Entry kPresent = 1 << 0;
constexpr Entry kWritable = 1 << 1;
constexpr Entry kUser = 1 << 2;
constexpr Entry kAccessed = 1 << 5;
constexpr Entry kDirty = 1 << 6;
constexpr Entry kHuge = 1 << 7;
constexpr Entry kNoExecute = 1ULL << 63;
constexpr Entry kFrame = 0x000f'ffff'ffff'f000;

constexpr unsigned kEntries = 512;
constexpr unsigned kDirectoryLevel = 1;
constexpr unsigned kRootLevel = 3;

/// The bytes that one entry at `level` covers.
constexpr std::uint64_t span_of(unsigned level) { return std::uint64_t{kPageSize} << 9 * level; }

constexpr unsigned index_of(VirtualAddress address, unsigned level) {
  return address.value / span_of(level) % kEntries;
}

constexpr PhysicalAddress frame_of(Entry entry) { return PhysicalAddress{entry & kFrame}; }

}  // namespace twinvm::x86::paging
