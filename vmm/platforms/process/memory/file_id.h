#pragma once

#include <compare>

#include "world/world.h"

namespace twinvm::process {

/// Tells files apart, whatever handle leads to them.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;
  void serialize(auto& archive) { archive(device, inode); }
};

/// Whether it comes from Spaces::make_segment. The World knows nothing of those.
constexpr bool is_segment(Handle handle) { return handle < kLastSpecialHandle; }

/// Nothing, if the handle is not that of a regular file.
std::optional<FileId> identify(World& world, Handle handle);

struct MappedFile {
  std::string path;
  FileId id;
  bool copied_shared = false;  ///< Whether version 1 has made a shared mapping of it.

  void serialize(auto& archive) { archive(path, id, copied_shared); }
};

}  // namespace twinvm::process
