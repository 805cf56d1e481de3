#include "engine/replica/virtual_memory.h"

#include <asm/processor-flags.h>

#include <algorithm>

#include "backends/x86/paging.h"

namespace twinvm {
namespace {

using namespace x86::paging;
using Region = VirtualMemory::Region;

constexpr std::uint64_t kLongModeActive = 1 << 10;

VirtualAddress canonical(VirtualAddress address) {
  return VirtualAddress{
      static_cast<std::uint64_t>(static_cast<std::int64_t>(address.value << 16) >> 16)};
}

bool is_leaf(Entry entry, unsigned level) { return level == 0 || (entry & kHuge) != 0; }

/// What an entry covers, with no more rights than the table that holds it.
Region descend(const Region& table, unsigned level, unsigned index, Entry entry) {
  const std::uint64_t size = span_of(level);
  return {.start = canonical(table.start + index * size),
          .frame = PhysicalAddress{round_down(frame_of(entry).value,
                                              is_leaf(entry, level) ? size : kPageSize)},
          .size = size,
          .writable = table.writable && (entry & kWritable) != 0,
          .user = table.user && (entry & kUser) != 0,
          .executable = table.executable && (entry & kNoExecute) == 0,
          .accessed = table.accessed && (entry & kAccessed) != 0};
}

}  // namespace

VirtualMemory::VirtualMemory(const GuestMemory& memory, const cpu::SpecialRegisters& special)
    : memory_(memory), paging_((special.cr0 & X86_CR0_PG) != 0), user_(special.ss.dpl == 3) {
  if ((special.efer & kLongModeActive) != 0) root_ = frame_of(special.cr3);
}

Entry VirtualMemory::entry_at(PhysicalAddress table, unsigned index) const {
  const ByteView bytes = memory_.view(table + index * sizeof(Entry), sizeof(Entry));
  return bytes.empty() ? 0 : load<Entry>(bytes);
}

std::optional<Region> VirtualMemory::region_of(VirtualAddress address) const {
  if (!paging_) return Region{address.page_start(), PhysicalAddress{address.page_start().value}};
  if (!root_ || address != canonical(address)) return std::nullopt;
  Region region{.frame = *root_};
  for (unsigned level = kRootLevel;; --level) {
    const Entry entry = entry_at(region.frame, index_of(address, level));
    if ((entry & kPresent) == 0) return std::nullopt;
    region = descend(region, level, index_of(address, level), entry);
    if (is_leaf(entry, level)) return region;
  }
}

std::optional<PhysicalAddress> VirtualMemory::translate(VirtualAddress address) const {
  const auto region = region_of(address);
  if (!region) return std::nullopt;
  const PhysicalAddress physical = region->frame + (address - region->start);
  return memory_.contains(physical, 1) ? std::optional{physical} : std::nullopt;
}

Bytes VirtualMemory::read(VirtualAddress address, std::size_t size) const {
  Bytes bytes;
  while (bytes.size() < size) {
    const auto physical = translate(address + bytes.size());
    if (!physical) break;
    const ByteView piece =
        memory_.view(*physical, std::min(size - bytes.size(), kPageSize - physical->page_offset()));
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  }
  return bytes;
}

std::optional<PhysicalAddress> VirtualMemory::entry_address(VirtualAddress address,
                                                            unsigned level) const {
  if (!root_) return std::nullopt;
  PhysicalAddress table = *root_;
  for (unsigned above = kRootLevel; above > level; --above) {
    const Entry entry = entry_at(table, index_of(address, above));
    if ((entry & kPresent) == 0 || is_leaf(entry, above)) return std::nullopt;
    table = frame_of(entry);
  }
  if (!memory_.contains(table, kPageSize)) return std::nullopt;
  return table + index_of(address, level) * sizeof(Entry);
}

void VirtualMemory::for_each_region(const std::function<void(const Region&)>& visit) const {
  if (!paging_) {
    for (const auto& [start, size] : memory_.banks()) {
      visit({.start = VirtualAddress{start.value}, .frame = start, .size = size, .user = user_});
    }
  } else if (root_) {
    // Tables that point at each other would otherwise make the walk all but endless.
    std::size_t tables_left = 4096 + memory_.page_count() / 64;
    walk({.frame = *root_}, kRootLevel, tables_left, visit);
  }
}

void VirtualMemory::walk(const Region& table, unsigned level, std::size_t& tables_left,
                         const std::function<void(const Region&)>& visit) const {
  const ByteView entries = memory_.view(table.frame, kPageSize);
  if (entries.empty() || tables_left == 0) return;
  --tables_left;
  for (unsigned index = 0; index < kEntries; ++index) {
    const auto entry = load<Entry>(entries, index * sizeof(Entry));
    if ((entry & kPresent) == 0) continue;
    const Region region = descend(table, level, index, entry);
    if (is_leaf(entry, level)) {
      visit(region);
    } else {
      walk(region, level - 1, tables_left, visit);
    }
  }
}

cpu::SpecialRegisters with_kernel_tables(const GuestMemory& memory, cpu::SpecialRegisters special) {
  const PhysicalAddress root = frame_of(special.cr3);
  const std::vector both = load_all<Entry>(memory.view(root - kPageSize, 2 * kPageSize));
  if (page_of(root) % 2 == 0 || both.empty()) return special;
  const auto lower_half = std::span{both}.subspan(kEntries, kEntries / 2);
  const bool twins =
      std::ranges::equal(std::span{both}.first(kEntries / 2), lower_half, {}, frame_of, frame_of);
  if (twins && std::ranges::any_of(lower_half, std::identity{})) special.cr3 -= kPageSize;
  return special;
}

}  // namespace twinvm
