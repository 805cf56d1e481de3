#pragma once

#include <map>
#include <set>

#include "platforms/process/memory/file_id.h"
#include "platforms/process/memory/frames.h"
#include "platforms/process/memory/regions.h"
#include "platforms/process/rewriting/file_code.h"

namespace twinvm::process {

/// The one copy, in guest RAM, of each program and library, and what has been proven about its
/// unstable instructions. It holds the file's own bytes, and outlasts the processes that use it.
class CodeCache {
 public:
  static constexpr std::uint64_t kBlockSize = Frames::kBlockSize;

  CodeCache(GuestMemory& ram, Frames& frames) : ram_(ram), frames_(frames) {}

  /// Finds the file as it is now, or makes an empty entry for it. `scope` is its program's.
  CodeId open(World& world, Handle handle, const Scope& scope);
  std::uint64_t size(CodeId id) const { return files_.at(id).stamp.size; }

  /// Brings the bytes from `offset` to `end` into RAM, as far as the file goes.
  void load(CodeId id, const Reader& read, std::uint64_t offset, std::uint64_t end);
  /// Where a byte is that has been loaded. The rest of its block follows it.
  PhysicalAddress place(CodeId id, std::uint64_t offset) const;
  void drop_translations(CodeId id, std::uint64_t offset, std::uint64_t size);
  /// The rewrites, by file offset, that lie wholly or partly in bytes that have been loaded.
  std::vector<Rewrite> rewrites(CodeId id, const Reader& read, std::uint64_t offset,
                                std::uint64_t end);

  /// Whether so many files have come that it is time to `sweep`.
  bool crowded() const { return files_.size() >= next_sweep_; }
  /// Drops the files that are not `used`, but for so many that were opened last.
  void sweep(const std::set<CodeId>& used, std::size_t spared);

  struct Origin {
    CodeId id = CodeId::none;
    std::uint64_t offset = 0;
  };
  /// What a page of RAM holds, if it is the cache's.
  std::optional<Origin> origin_of(PhysicalAddress page) const;

  void serialize(auto& archive) { archive(files_, known_, opened_, next_sweep_); }

  /// How many unused files a routine sweep spares.
  static constexpr std::size_t kSpared = 128;

 private:
  /// Changes whenever the contents or their rewrites do.
  struct Stamp {
    FileId file;
    std::uint64_t size = 0;
    Duration changed{};
    bool linked_statically = false;
    /// If the file was new when it was opened, only this handle is sure to show the same bytes. A
    /// second change within a tick of the file system's clock would leave the same time.
    Handle only_by = Handle::none;

    auto operator<=>(const Stamp&) const = default;
    void serialize(auto& archive) { archive(file, size, changed, linked_statically, only_by); }
  };

  struct File {
    Stamp stamp;
    Scope scope;
    std::uint64_t opened = 0;
    std::map<std::uint64_t, PhysicalAddress> blocks;
    std::set<std::uint64_t> searched;                           ///< Blocks.
    std::map<std::uint64_t, std::pair<Bytes, Bytes>> rewrites;  ///< The original and the trap.

    void serialize(auto& archive) { archive(stamp, scope, opened, blocks, searched, rewrites); }
  };

  void search(File& file, const Reader& read, std::uint64_t first, std::uint64_t end);

  GuestMemory& ram_;
  Frames& frames_;
  std::map<CodeId, File> files_;
  std::map<Stamp, CodeId> known_;
  std::uint64_t opened_ = 0;
  std::uint64_t next_sweep_ = 2 * kSpared;
};

}  // namespace twinvm::process
