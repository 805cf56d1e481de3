#pragma once

#include <functional>
#include <optional>

#include "backends/cpu/registers.h"
#include "engine/replica/memory.h"

namespace twinvm {

/// Guest memory as a processor sees it through its page tables, which may hold anything. Knows
/// four-level paging and no paging. Looking changes nothing, not even an accessed bit.
class VirtualMemory {
 public:
  /// One last-level entry: a page, or a huge one.
  struct Region {
    VirtualAddress start;
    PhysicalAddress frame;
    std::uint64_t size = kPageSize;
    bool writable = true;
    bool user = true;
    bool executable = true;
    bool accessed = true;  ///< At every level, so that a read changes no table.
  };

  VirtualMemory(const GuestMemory& memory, const cpu::SpecialRegisters& special);

  std::optional<Region> region_of(VirtualAddress address) const;

  /// Where in RAM an address is.
  std::optional<PhysicalAddress> translate(VirtualAddress address) const;

  /// Up to `size` bytes, ending where the mapping does.
  Bytes read(VirtualAddress address, std::size_t size) const;

  /// Where the entry for `address` is in the table at `level`, if there is such a table.
  std::optional<PhysicalAddress> entry_address(VirtualAddress address, unsigned level) const;

  /// Visits every mapped region in the order of addresses.
  void for_each_region(const std::function<void(const Region&)>& visit) const;

 private:
  std::uint64_t entry_at(PhysicalAddress table, unsigned index) const;
  void walk(const Region& table, unsigned level, std::size_t& tables_left,
            const std::function<void(const Region&)>& visit) const;

  const GuestMemory& memory_;
  bool paging_;
  bool user_;  ///< Without paging, all of RAM belongs to the ring that the processor is in.
  std::optional<PhysicalAddress> root_;
};

/// With page-table isolation, user mode has tables that lack most of the kernel. Linux keeps the
/// whole ones in the page before. These are the registers with those, if there are such.
cpu::SpecialRegisters with_kernel_tables(const GuestMemory& memory, cpu::SpecialRegisters special);

}  // namespace twinvm
