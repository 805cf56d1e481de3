#pragma once

#include "backends/direct/ram.h"
#include "backends/x86/paging.h"

namespace twinvm::direct {

/// Reads the guest's page tables, which may hold anything and may be changing. It sets no accessed
/// or dirty bit: a program's tables have them all from the start.
class PageWalk {
 public:
  using Entry = x86::paging::Entry;
  using Chunk = std::array<Entry, x86::paging::kEntries>;

  PageWalk(const Ram& ram, std::uint64_t cr3) : ram_(ram), root_(cr3 & x86::paging::kFrame) {}

  /// A last-level entry with the rights that all levels together give, or 0 if there is none.
  Entry page(VirtualAddress address) const;

  /// The same for each page of the 2 MiB from `start`.
  Chunk chunk(VirtualAddress start) const;

  /// The RAM from an address to the end of its page. Empty if there is none.
  ByteSpan rest_of_page(VirtualAddress address) const;

  /// Fills as much of `bytes` as is mapped, and returns that part.
  ByteView read(VirtualAddress address, ByteSpan bytes) const;

 private:
  Entry descend(Entry from, VirtualAddress address, unsigned level) const;
  Entry directory_entry(VirtualAddress address) const;

  const Ram& ram_;
  Entry root_;
};

}  // namespace twinvm::direct
