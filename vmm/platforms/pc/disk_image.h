#pragma once

#include <filesystem>
#include <string>

#include "world/disk/format.h"
#include "world/file.h"

namespace twinvm::pc {

/// An open image, or a block device. It stays locked for as long as it is open.
struct DiskImage {
  world::FilePtr file;
  std::uint64_t size = 0;
  bool read_only = false;
  std::string serial;
  world::FilePtr mirror;

  /// Of all that it reads or writes.
  std::vector<std::filesystem::path> paths() const;
};

/// Opens FILE[,ro|,rw][,format=FORMAT][,serial=TEXT][,mirror=FILE]. A mirror that does not exist is
/// made. Several may share a disk that is read-only, or that is only written to an `overlay`.
/// Throws an Error that names the cause, and for another format the way to convert it.
DiskImage open_disk(std::string_view spec, bool overlay);

/// The same for a resumed guest. `mirror` is empty or must exist.
DiskImage reopen_disk(const std::string& image, const std::string& mirror, world::DiskFormat format,
                      bool written);

}  // namespace twinvm::pc
