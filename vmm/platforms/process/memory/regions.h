#pragma once

#include <sys/mman.h>

#include <map>
#include <optional>
#include <vector>

#include "base/format/version.h"
#include "platforms/process/memory/range.h"
#include "world/request.h"

namespace twinvm::process {

/// Names a file in the CodeCache. Never used twice.
enum class CodeId : std::uint64_t { none };

/// Pages that are mapped alike.
struct Region {
  /// What a child gets of it.
  enum class Inheritance : std::uint8_t { all, zeros, nothing };

  Range range;
  int protection = PROT_NONE;
  Handle file = Handle::none;
  std::uint64_t offset = 0;  ///< Of the first page in the file.
  bool shared = false;
  bool may_write = true;      ///< False for a shared mapping of a read-only descriptor.
  bool was_writable = false;  ///< Whether a file's pages may differ from the file.
  bool window = false;        ///< Reserved for the probe. To the program it is a hole.
  bool cached = false;        ///< It shows the page cache.
  std::uint64_t growth = 0;   ///< The size up to which it grows downwards when touched there.

  Inheritance inheritance = Inheritance::all;
  CodeId code = CodeId::none;  ///< If it is part of a program or library.

  bool anonymous() const { return file == Handle::none; }
  bool allows(int access) const {
    return access == PROT_READ ? protection != PROT_NONE : (protection & access) != 0;
  }
  /// Whether code here may be something that the program made itself.
  bool generated() const { return anonymous() || was_writable || cached; }
  /// Whether it shows the CodeCache, apart from single pages.
  bool shows_code() const { return code != CodeId::none && !was_writable; }
  bool shows_cache() const { return cached || shows_code(); }
  /// Whether what is stored here shows in every other view of its file.
  bool shows_stores() const { return cached && shared; }
  std::uint64_t offset_of(VirtualAddress address) const { return offset + (address - range.start); }

  /// The part of it that lies in `limits`.
  Region part(Range limits) const;

  bool operator==(const Region&) const = default;
  void serialize(auto& archive) {
    archive(range, protection, file, offset, shared, may_write, was_writable, window);
    since(2, archive, cached, growth, code, inheritance);
  }
};

/// What is mapped where. Neighbours that are alike are joined.
class Regions {
 public:
  const Region* find(VirtualAddress address) const;

  /// The region that would grow down to an unmapped address, if there is one.
  const Region* growing_to(VirtualAddress address) const;

  /// The parts of regions that lie in `range`, in order.
  std::vector<Region> within(Range range) const;
  std::vector<Region> all() const;

  bool is_free(Range range) const;
  bool is_mapped(Range range) const;

  /// The lowest address in `area` at which `size` bytes are free.
  std::optional<VirtualAddress> find_free(Range area, std::uint64_t size,
                                          std::uint64_t alignment) const;

  /// Replaces whatever was there.
  void assign(Region region);
  void erase(Range range);

  void serialize(auto& archive) {
    archive(by_end_);
    last_search_ = {};
  }

 private:
  /// Until something is freed, the same search would find nothing below its last result.
  struct Search {
    VirtualAddress from;
    std::uint64_t size = 0;
    std::uint64_t alignment = 0;
    VirtualAddress found;
  };

  void cut_out(Range range);

  std::map<VirtualAddress, Region> by_end_;
  mutable Search last_search_;
};

}  // namespace twinvm::process
