#pragma once

#include <functional>
#include <map>
#include <optional>

#include "backends/x86/paging.h"
#include "platforms/process/memory/frames.h"

namespace twinvm::process {

/// An address space's page tables, and the binding of virtual chunks to frames of RAM.
///
/// Where KVM keeps shadow page tables, a change to a last-level entry is cheap to publish and any
/// other is dear. So a chunk keeps its frame and its table after its pages are unmapped, until RAM
/// runs out. No address is ever taken from the tables, which a fault may have changed.
class PageTables {
 public:
  using Entry = x86::paging::Entry;

  PageTables(GuestMemory& ram, Frames& frames) : ram_(ram), frames_(frames) {}

  /// For CR3.
  PhysicalAddress root() { return table_at(x86::paging::kRootLevel, {}); }

  bool is_bound(VirtualAddress address) const;

  /// Whether a bound chunk has a frame of its own. One that only shows another's needs none.
  bool has_frame(VirtualAddress address) const;
  /// Where an address lies in its chunk's own frame.
  PhysicalAddress frame_of(VirtualAddress address) const;

  /// The other way round.
  std::optional<VirtualAddress> address_in(PhysicalAddress frame) const;

  /// The parts of `range` that lie in bound chunks, one for each chunk.
  std::vector<Range> bound_parts(Range range) const;

  /// Gives a chunk a frame of zeros, with no page present. A `huge` one needs no table for as long
  /// as all its pages have the same rights.
  void bind(Range chunk, bool huge);
  /// The same, with the frame left to `give_frame`.
  void bind_without_frame(Range chunk);
  void give_frame(VirtualAddress address);
  /// Has an unbound chunk show whatever it shows under `other`, from now on.
  void share(Range chunk, const PageTables& other);
  /// Frees the frames of the chunks that are `unused`, and so hold only zeros. Returns whether
  /// there were any, in which case the caller drops all translations.
  [[nodiscard]] bool recycle(const std::function<bool(Range)>& unused);
  /// Frees the tables too, once all chunks are recycled. The caller drops all translations.
  void dissolve();
  /// For a new program, which may have huge pages again.
  void forget_splits() { splits_ = 0; }

  /// Has pages in one bound chunk show the RAM from `frame` on, with rights in which 0 means
  /// absent. Returns whether any that was present has changed. Then the caller drops its
  /// translations.
  bool point(Range pages, PhysicalAddress frame, Entry rights);
  bool hide(Range pages) { return point(pages, {}, 0); }

  /// Points an unbound chunk at the probe's page table, or no longer.
  void open_window(Range chunk);
  void close_window(Range chunk);

  void serialize(auto& archive) {
    until(1, archive, frames_);
    archive(chunks_, directories_, splits_);
  }

 private:
  static constexpr PhysicalAddress kNoFrame{UINT64_MAX};

  struct Chunk {
    PhysicalAddress frame = kNoFrame;
    std::optional<PhysicalAddress> table;
    Entry huge_rights = 0;

    void serialize(auto& archive) { archive(frame, table, huge_rights); }
  };

  PhysicalAddress table_at(unsigned level, VirtualAddress address);
  void set_entry(unsigned level, VirtualAddress address, Entry entry);
  void fill_table(const Chunk& chunk, Range pages, PhysicalAddress frame, Entry rights);
  void add_table(VirtualAddress start, Chunk& chunk);
  void split(VirtualAddress start, Chunk& chunk);
  void advise_host(Range chunk);

  GuestMemory& ram_;

  Frames& frames_;
  std::map<VirtualAddress, Chunk> chunks_;
  /// The tables above the last level, by their level and the first address that they cover.
  std::map<std::pair<unsigned, std::uint64_t>, PhysicalAddress> directories_;
  unsigned splits_ = 0;
};

}  // namespace twinvm::process
