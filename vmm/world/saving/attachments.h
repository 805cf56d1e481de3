#pragma once

#include <functional>
#include <map>

#include "base/address.h"
#include "world/file.h"

namespace twinvm::world {

/// The contents that are saved with a World: an overlay's, and those of files without a name. They
/// are handed over as numbered pages, so that an increment needs only those that have changed.
class Attachments {
 public:
  using Id = std::uint32_t;
  /// A page that is missing holds zeros.
  using Blocks = std::map<PageNumber, Bytes>;
  using Take = std::function<void(PageNumber, ByteView)>;

  /// Starts a save, in which `take` gets every page.
  void begin(Take take);

  /// A file keeps its id from one save to the next.
  Id id_for(Identity file);
  void add(Id id, std::uint64_t offset, ByteView page) const { take_(number_of(id, offset), page); }

  /// Adds a file of the host's, unless this save has it already.
  Id add_file(const File& file, std::uint64_t size, std::string_view what);

  /// Writes what `add_file` took.
  static void write_file(const Blocks& blocks, Id id, int fd, std::uint64_t size,
                         std::string_view what);

  /// Whether a file starts with what `add_file` took.
  static bool matches(const Blocks& blocks, Id id, int fd, std::uint64_t size,
                      std::string_view what);

  static PageNumber number_of(Id id, std::uint64_t offset) {
    return (PageNumber{id} << kIndexBits) + offset / kPageSize;
  }

 private:
  static constexpr unsigned kIndexBits = 36;

  Take take_;
  std::map<Identity, Id> ids_;
  std::map<Identity, Id> earlier_ids_;
  Id next_id_ = 0;
};

}  // namespace twinvm::world
