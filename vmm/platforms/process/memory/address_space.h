#pragma once

#include <set>
#include <string>

#include "base/checksum.h"
#include "platforms/process/layout.h"
#include "platforms/process/memory/code_cache.h"
#include "platforms/process/memory/page_cache.h"
#include "platforms/process/memory/page_tables.h"
#include "platforms/process/memory/regions.h"
#include "platforms/process/rewriting/code_watch.h"
#include "platforms/process/shortcuts/plantings.h"
#include "world/world.h"

namespace twinvm::process {

class OpenFiles;
class Spaces;

using SpaceId = std::int64_t;

/// Where a futex is, whichever view leads to it: at an offset in a file or in an address space.
struct WordId {
  FileId file;
  SpaceId space = 0;
  std::uint64_t offset = 0;

  auto operator<=>(const WordId&) const = default;
  void serialize(auto& archive) { archive(file, space, offset); }
};

/// A process's virtual memory.
///
/// A chunk is bound to RAM when it is first touched. From then on each of its mapped pages holds
/// its contents, and each other page holds zeros. There are three exceptions. A view of a file
/// shows the PageCache, a program or library shows the CodeCache, and what a child has from its
/// parent is on loan. In each case the space's own frame takes a copy before anything is written
/// there.
class AddressSpace {
 public:
  enum class Fault { resolved, unmapped, forbidden, past_end_of_file, poisoned };

  AddressSpace(Spaces& spaces, SpaceId id);

  SpaceId id() const { return id_; }
  const Regions& regions() const { return regions_; }
  const MappedFile& file(Handle handle) const { return mapped_files_.at(handle); }
  Plantings& plantings() { return plantings_; }
  CodeWatch& code_watch() { return code_watch_; }
  PageTables& tables() { return tables_; }
  const PageTables& tables() const { return tables_; }
  PageCache& cache() { return cache_; }
  const PageCache& cache() const { return cache_; }

  // ---- Changing the map (address_space.cpp). Ranges are whole pages.

  /// Replaces whatever was there.
  void map(Region region);
  void unmap(Range range);
  /// Unmaps all that a program has mapped.
  void empty();
  void set_inheritance(Range range, Region::Inheritance inheritance);
  /// Frees the frames that hold nothing. If it returns true, all translations must be dropped.
  [[nodiscard]] bool recycle_chunks();
  void protect(Range range, int protection);

  /// Gives private pages the contents that they had when they were mapped.
  void reset(Range range);

  /// Copies the contents of `from`, a part of one region, to a new mapping of the same thing.
  void copy_pages(Range from, VirtualAddress to);

  /// The host has lost the contents of a page. One that a file still has is read again, and any
  /// other is poisoned: every access to it fails. False if that would leave a file wrong.
  bool lose(VirtualAddress page);

  /// Version 1 saved them apart from the rest.
  std::set<VirtualAddress>& poisoned() { return poisoned_; }
  const std::set<VirtualAddress>& poisoned() const { return poisoned_; }

  // ---- Access (access.cpp)

  /// Serves a page fault of the instruction at `code`. `access` is one of the PROT_ bits.
  Fault touch(VirtualAddress address, int access, VirtualAddress code);

  /// Binds the chunk around a mapped address now, which saves the exit of a first touch.
  void bind(VirtualAddress address);

  /// How many of the first `size` bytes the program may access.
  std::uint64_t accessible(VirtualAddress start, std::uint64_t size, int access) const;

  /// Copies with the program's own rights. Returns false if any byte is out of its reach.
  [[nodiscard]] bool read(VirtualAddress from, ByteSpan bytes);
  [[nodiscard]] bool write(VirtualAddress to, ByteView bytes);

  /// An aligned, writable word for atomic updates during this exit, or null.
  std::uint32_t* word(VirtualAddress address);

  // ---- Code (code.cpp)

  /// Puts a trap into code that the program has made, at a mapped address that is in RAM.
  void plant_trap(VirtualAddress address, ByteView trap);

  // ---- Copy on write (loans.cpp)

  /// Makes this space, which is empty, what fork makes of another.
  void inherit(AddressSpace& parent);

  // ---- Views of the page cache (views.cpp)

  /// Where a mapped address is in RAM, if it is there yet.
  std::optional<PhysicalAddress> place_of(VirtualAddress address) const;

  /// Brings it there, whatever its protection. Nothing if it lies past the end of a cached file.
  std::optional<PhysicalAddress> fetch(VirtualAddress address, bool for_writing);

  /// By its place in a file, if this is a shared view of one.
  WordId identify_word(VirtualAddress address) const;
  std::vector<Region> views_of(FileId id) const;
  /// As in PageCache::Views.
  void withdraw(FileId file, const PageCache::Blocks& blocks);
  void cut(FileId file, std::uint64_t size);
  /// The file behind an address, if other processes could map the same bytes.
  std::optional<FileId> shared_outside(VirtualAddress address) const;

  // ---- The shared mappings of version 1 (version1/mappings.cpp)

  bool shares_files() const;

  /// Makes their next use fault, without a request. Then `replace_copies` makes views of them.
  void hide_copies();
  void replace_copies();

  /// Writes changed pages to their files, and stops early after `budget` bytes. Returns how far it
  /// got.
  VirtualAddress write_back(Range range, std::uint64_t budget = UINT64_MAX);

  /// The shared mappings of a part of a file.
  std::vector<Region> copies_of(FileId id, std::uint64_t offset, std::uint64_t size) const;

  /// The program has written `bytes` to a file, or has changed it in some other way.
  void file_written(FileId id, std::uint64_t offset, ByteView bytes);
  void file_changed(FileId id, std::uint64_t offset, std::uint64_t size);

  /// Says which file lost changes because they could not be written back, if any did.
  const std::string& loss() const { return loss_; }

  // ---- The probe's windows (windows.cpp)

  std::optional<VirtualAddress> window_near(VirtualAddress code) const;

  void serialize(auto& archive) {
    archive(regions_, tables_, mapped_files_, past_end_, fetched_, clean_checksums_, windows_,
            loss_);
    since(2, archive, copied_, replacing_copies_, code_watch_, loans_, poisoned_, plantings_);
  }

 private:
  /// Which of a chunk's blocks of 64 KiB are meant, by a bit for each.
  using Blocks = std::uint32_t;

  /// What one chunk has lent and borrowed. A block that is lent is write-protected in all who have
  /// it, and is at the same address in all.
  struct Loans {
    std::map<SpaceId, Blocks> from;
    std::map<SpaceId, Blocks> to;
    Blocks guarded = 0;  ///< Those of both, and some that have come back since.

    void serialize(auto& archive) { archive(from, to, guarded); }
  };

  // A `piece` is a part of one region in one bound chunk.
  std::vector<Region> pieces(Range range) const;
  void fill(const Region& piece);
  void read_from_file(const Region& piece);
  void load_code(const Region& piece);
  void copy_code(const Region& piece);
  void rewrite_file_code(const Region& piece, bool about_to_run = false);
  void rewrite_generated_code(VirtualAddress code, VirtualAddress fetched);
  PageTables::Entry rights_of(const Region& region, VirtualAddress page) const;
  VirtualAddress end_of_run(const Region& piece, VirtualAddress page) const;
  void apply_rights(const Region& piece);
  void apply_rights(Range range);
  void drop_translations(const Region& piece);
  void drop_shared_translations(const Region& piece);
  void clear(Range range);
  void forget_pages(Range range);
  void hold_file(const Region& region);
  void release_if_unmapped(Handle handle);
  bool same_file_pages(const Region& region) const;

  bool make_present(VirtualAddress start, std::uint64_t size, int access);
  void grow_to(VirtualAddress address);
  bool for_each_span(Range range, int access,
                     const std::function<void(Range, PhysicalAddress)>& use);
  /// Of a page that is no view of the PageCache, for reading.
  PhysicalAddress place_in(const Region& region, VirtualAddress page) const;
  /// Of one page, unless nothing in the range is on loan or shows the CodeCache.
  ByteView view(Range bound) const;
  ByteSpan edit(Range bound);

  // loans.cpp
  bool on_loan(VirtualAddress address) const;
  PhysicalAddress contents_of(VirtualAddress address) const;
  void take_back(Range bound, bool keep_contents = true);
  void lend(AddressSpace& borrower, VirtualAddress chunk, Blocks blocks);
  void stop_borrowing(VirtualAddress chunk, Blocks blocks, Blocks copied);
  void stop_lending(VirtualAddress chunk, Blocks blocks);
  void end_loans();
  void borrow(AddressSpace& parent, Range chunk);

  FileId id_of(const Region& region) const { return file(region.file).id; }
  static Region part_showing(const Region& region, std::uint64_t offset, std::uint64_t end);
  bool point_at_cache(const Region& piece);

  void note_clean_pages(const Region& piece);
  void write_pages(const Region& piece);
  void update_view(const Region& region, std::uint64_t offset, ByteView bytes);

  bool close_windows(Range range);
  void open_windows(Range range);

  Spaces& spaces_;
  SpaceId id_;
  GuestMemory& ram_;
  World& world_;
  PageCache& cache_;
  CodeCache& code_;

  Regions regions_;
  PageTables tables_;
  std::map<VirtualAddress, Loans> loans_;
  std::map<Handle, MappedFile> mapped_files_;
  std::set<VirtualAddress> copied_;    ///< Pages of private views and of code that are its own.
  std::set<VirtualAddress> past_end_;  ///< Pages of copies that lay beyond their file when read.
  std::set<VirtualAddress> fetched_;   ///< Pages of generated code that may now be executed.
  CodeWatch code_watch_;
  Plantings plantings_;
  std::set<VirtualAddress> windows_;
  std::set<VirtualAddress> poisoned_;

  // Of version 1.
  /// What each writable page of a shared file held when it last agreed with the file.
  std::map<VirtualAddress, Checksum> clean_checksums_;
  std::string loss_;
  bool replacing_copies_ = false;
};

/// Every address that a program can map.
constexpr Range kUserSpace{VirtualAddress{0}, layout::kSystem};

/// Erases the pages in `range` from a set or map of pages.
void erase_pages(auto& pages, Range range) {
  pages.erase(pages.lower_bound(range.start), pages.lower_bound(range.end));
}

}  // namespace twinvm::process
