#pragma once

#include <functional>
#include <map>
#include <optional>

#include "backends/x86/paging.h"
#include "platforms/process/memory/frames.h"

namespace twinvm::process {

/// The guest's page tables, and the binding of virtual chunks to frames of RAM.
///
/// Where KVM keeps shadow page tables, a change to a last-level entry is cheap to publish and any
/// other is dear. So a chunk keeps its frame and its table after its pages are unmapped, until RAM
/// runs out. No address is ever taken from the tables, which a fault may have changed.
class PageTables {
 public:
  using Entry = x86::paging::Entry;

  PageTables(GuestMemory& ram, std::uint64_t limit) : ram_(ram), frames_(ram, limit) {}

  /// For CR3.
  PhysicalAddress root() { return table_at(x86::paging::kRootLevel, {}); }
  Frames& frames() { return frames_; }
  const Frames& frames() const { return frames_; }

  bool is_bound(VirtualAddress address) const;

  /// Where in RAM an address in a bound chunk is.
  PhysicalAddress frame_of(VirtualAddress address) const;

  /// The other way round.
  std::optional<VirtualAddress> address_in(PhysicalAddress frame) const;

  /// The parts of `range` that lie in bound chunks, one for each chunk.
  std::vector<Range> bound_parts(Range range) const;

  /// Gives a chunk a frame of zeros, with no page present. A `huge` one needs no table for as long
  /// as all its pages have the same rights.
  void bind(Range chunk, bool huge);

  /// Frees the frames of the chunks that are `unused`, and so hold only zeros.
  void recycle(const std::function<bool(Range)>& unused);

  /// Sets the rights of pages in one bound chunk, where 0 means absent. Returns whether any that
  /// was present has changed, in which case the caller drops its translations.
  bool set_rights(Range pages, Entry rights);

  /// The same for one page, which is to show `frame` rather than its chunk's own.
  bool point(VirtualAddress page, PhysicalAddress frame, Entry rights);

  /// Points an unbound chunk at the probe's page table, or no longer.
  void open_window(Range chunk);
  void close_window(Range chunk);

  void serialize(auto& archive) { archive(frames_, chunks_, directories_, splits_); }

 private:
  struct Chunk {
    PhysicalAddress frame;
    std::optional<PhysicalAddress> table;
    Entry huge_rights = 0;

    void serialize(auto& archive) { archive(frame, table, huge_rights); }
  };

  PhysicalAddress table_at(unsigned level, VirtualAddress address);
  void set_entry(unsigned level, VirtualAddress address, Entry entry);
  void fill_table(const Chunk& chunk, Range pages, Entry rights);
  void add_table(VirtualAddress start, Chunk& chunk);
  void split(VirtualAddress start, Chunk& chunk);
  void advise_host(Range chunk);

  GuestMemory& ram_;

  Frames frames_;
  std::map<VirtualAddress, Chunk> chunks_;
  /// The tables above the last level, by their level and the first address that they cover.
  std::map<std::pair<unsigned, std::uint64_t>, PhysicalAddress> directories_;
  unsigned splits_ = 0;
};

}  // namespace twinvm::process
