#pragma once

#include <set>
#include <string>

#include "base/checksum.h"
#include "process/layout.h"
#include "process/memory/page_tables.h"
#include "process/memory/regions.h"
#include "world/world.h"

namespace twinvm::process {

class Files;

/// Tells files apart, whatever handle leads to them.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const FileId&) const = default;
  void serialize(auto& archive) { archive(device, inode); }
};

/// Nothing, if the handle is not that of a regular file.
std::optional<FileId> identify(World& world, Handle handle);

struct MappedFile {
  std::string path;
  FileId id;
  bool shared = false;  ///< Whether it has ever been mapped with MAP_SHARED.

  void serialize(auto& archive) { archive(path, id, shared); }
};

/// A process's virtual memory.
///
/// A chunk is bound to RAM when it is first touched. From then on each of its mapped pages holds
/// its contents, and each other page holds zeros. A file's pages are copies, read through the
/// World.
class AddressSpace {
 public:
  enum class Fault { resolved, unmapped, forbidden, past_end_of_file, poisoned };

  AddressSpace(GuestMemory& ram, std::uint64_t limit, World& world, Files& files)
      : ram_(ram), world_(world), files_(files), tables_(ram, limit) {}

  const Regions& regions() const { return regions_; }
  const MappedFile& file(Handle handle) const { return mapped_files_.at(handle); }
  PageTables& tables() { return tables_; }
  const PageTables& tables() const { return tables_; }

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

  // ---- Shared file mappings (shared_files.cpp)

  bool shares_files() const;

  /// Writes changed pages to their files, and stops early after `budget` bytes. Returns how far it
  /// got.
  VirtualAddress write_back(Range range, std::uint64_t budget = UINT64_MAX);

  /// The shared mappings of a part of a file.
  std::vector<Region> views_of(FileId id, std::uint64_t offset, std::uint64_t size) const;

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
  }

 private:
  // A `piece` is a part of one region in one bound chunk.
  std::vector<Region> pieces(Range range) const;
  void fill(const Region& piece);
  void read_from_file(const Region& piece);
  void rewrite_file_code(const Region& piece);
  void rewrite_generated_code(VirtualAddress code, VirtualAddress fetched);
  void apply_rights(const Region& piece);
  void clear(Range range);
  void hold_file(const Region& region);
  void release_if_unmapped(Handle handle);
  bool same_file_pages(const Region& region) const;

  bool make_present(VirtualAddress start, std::uint64_t size, int access);
  ByteView view(Range bound) const;
  ByteSpan edit(Range bound);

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
  std::map<Handle, MappedFile> mapped_files_;
  std::set<VirtualAddress> past_end_;  ///< Pages that lay beyond their file when last read.
  std::set<VirtualAddress> fetched_;   ///< Pages of generated code that may now be executed.
  /// What each writable page of a shared file held when it last agreed with the file.
  std::map<VirtualAddress, Checksum> clean_checksums_;
  std::set<VirtualAddress> windows_;
  std::set<VirtualAddress> poisoned_;
  std::string loss_;
};

/// Every address that a program can map.
constexpr Range kUserSpace{VirtualAddress{0}, layout::kSystem};

/// Erases the pages in `range` from a set or map of pages.
void erase_pages(auto& pages, Range range) {
  pages.erase(pages.lower_bound(range.start), pages.lower_bound(range.end));
}

}  // namespace twinvm::process
