#pragma once

#include <set>
#include <string>

#include "base/checksum.h"
#include "platforms/process/layout.h"
#include "platforms/process/memory/page_cache.h"
#include "platforms/process/memory/page_tables.h"
#include "platforms/process/memory/regions.h"
#include "platforms/process/rewriting/code_watch.h"
#include "world/world.h"

namespace twinvm::process {

class Files;

/// A process's virtual memory.
///
/// A chunk is bound to RAM when it is first touched. From then on each of its mapped pages holds
/// its contents, and each other page holds zeros. The exception is a view of a file, which
/// shows the PageCache. Programs and libraries are copies, so that their code can be rewritten.
class AddressSpace final : private PageCache::Views {
 public:
  enum class Fault { resolved, unmapped, forbidden, past_end_of_file, poisoned };

  AddressSpace(GuestMemory& ram, std::uint64_t limit, World& world, Files& files)
      : ram_(ram),
        world_(world),
        files_(files),
        tables_(ram, limit),
        cache_(ram, tables_.frames(), world, *this) {}

  const Regions& regions() const { return regions_; }
  const MappedFile& file(Handle handle) const { return mapped_files_.at(handle); }
  CodeWatch& code_watch() { return code_watch_; }
  PageTables& tables() { return tables_; }
  const PageTables& tables() const { return tables_; }
  PageCache& cache() { return cache_; }
  const PageCache& cache() const { return cache_; }

  // ---- Changing the map (address_space.cpp). Ranges are whole pages.

  /// Replaces whatever was there.
  void map(Region region);
  void unmap(Range range);
  void protect(Range range, int protection);

  /// Gives private pages the contents that they had when they were mapped.
  void reset(Range range);

  /// Copies the contents of `from`, a part of one region, to a new mapping of the same thing.
  void copy_pages(Range from, VirtualAddress to);

  /// The host has lost the contents of a page. One that a file still has is read again, and any
  /// other is poisoned: every access to it fails. False if that would leave a file wrong.
  bool lose(VirtualAddress page);

  /// They are saved apart from the rest, and only if there are any.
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

  /// Puts a trap into code that the program has made, at a mapped address that is in RAM.
  void plant_trap(VirtualAddress address, ByteView trap);

  // ---- Views of the page cache (views.cpp)

  /// Where a mapped address is in RAM, if it is there yet.
  std::optional<PhysicalAddress> place_of(VirtualAddress address) const;

  /// Brings it there, whatever its protection. Nothing if it lies past the end of a cached file.
  std::optional<PhysicalAddress> fetch(VirtualAddress address, bool for_writing);

  /// Whether two addresses are one, or show the same bytes of a file.
  bool same_word(VirtualAddress first, VirtualAddress second) const;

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
    since(2, archive, cache_, copied_, replacing_copies_, code_watch_);
  }

 private:
  // A `piece` is a part of one region in one bound chunk.
  std::vector<Region> pieces(Range range) const;
  void fill(const Region& piece);
  void read_from_file(const Region& piece);
  void rewrite_file_code(const Region& piece, bool about_to_run = false);
  void rewrite_generated_code(VirtualAddress code, VirtualAddress fetched);
  PageTables::Entry rights_of(const Region& region, VirtualAddress page) const;
  void apply_rights(const Region& piece);
  void drop_translations(const Region& piece);
  void clear(Range range);
  void hold_file(const Region& region);
  void release_if_unmapped(Handle handle);
  bool same_file_pages(const Region& region) const;

  bool make_present(VirtualAddress start, std::uint64_t size, int access);
  void grow_to(VirtualAddress address);
  bool for_each_span(Range range, int access,
                     const std::function<void(Range, PhysicalAddress)>& use);
  ByteView view(Range bound) const;
  ByteSpan edit(Range bound);

  FileId id_of(const Region& region) const { return file(region.file).id; }
  static Region part_showing(const Region& region, std::uint64_t offset, std::uint64_t end);
  std::vector<Region> views_of(FileId id) const;
  bool point_at_cache(const Region& piece);
  void withdraw(FileId file, const PageCache::Blocks& blocks) override;
  void cut(FileId file, std::uint64_t size) override;

  void note_clean_pages(const Region& piece);
  void write_pages(const Region& piece);
  void update_view(const Region& region, std::uint64_t offset, ByteView bytes);

  bool close_windows(Range range);
  void open_windows(Range range);

  GuestMemory& ram_;
  World& world_;
  Files& files_;

  Regions regions_;
  PageTables tables_;
  PageCache cache_;
  std::map<Handle, MappedFile> mapped_files_;
  std::set<VirtualAddress> copied_;    ///< Pages of private views that the program has written.
  std::set<VirtualAddress> past_end_;  ///< Pages of copies that lay beyond their file when read.
  std::set<VirtualAddress> fetched_;   ///< Pages of generated code that may now be executed.
  CodeWatch code_watch_;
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
