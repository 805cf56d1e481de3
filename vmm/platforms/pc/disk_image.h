#pragma once

#include <string>
#include <string_view>

#include "base/fd.h"

namespace twinvm::pc {

/// An open raw image, or a block device. It stays locked for as long as it is open.
struct DiskImage {
  Fd file;
  std::uint64_t size = 0;
  bool read_only = false;
  std::string serial;
  Fd mirror;
};

/// Opens FILE[,ro|,rw][,serial=TEXT][,mirror=FILE]. A mirror
/// that does not exist is made. Several may share a disk that is read-only, or that is only
/// written to an `overlay`. Throws an Error that names the cause, and for another format the way to
/// convert it.
DiskImage open_disk(std::string_view spec, bool overlay);

/// The same for a resumed guest. `mirror` is empty or must exist.
DiskImage reopen_disk(const std::string& image, const std::string& mirror, bool written);

}  // namespace twinvm::pc
