#pragma once

#include <filesystem>
#include <string_view>

#include "base/fd.h"

namespace twinvm::pc {

/// What follows --disk: FILE or FILE,ro.
struct DiskSpec {
  std::filesystem::path path;
  bool read_only = false;

  static DiskSpec parse(std::string_view text);
};

/// An open raw image, or a block device.
struct DiskImage {
  Fd file;
  std::uint64_t size = 0;
};

/// Throws an Error that names the cause, and for another format than raw the way to convert it.
DiskImage open_disk(const std::filesystem::path& path, bool writable);

/// Keeps others from writing for as long as the file is open, and from reading if `exclusive`.
/// Throws an Error if somebody is in the way.
void lock_disk(const Fd& file, const std::filesystem::path& path, bool exclusive);

}  // namespace twinvm::pc
