#pragma once

#include <filesystem>

#include "base/fd.h"

namespace twinvm::nested {

/// $XDG_CACHE_HOME/twinvm, made for its owner only if it can be made at all. It holds kernels that
/// others may have no right to read, and code that this user runs.
std::filesystem::path cache_folder();

/// The folder with the nested host's `vmlinux` and `initrd`, in that one.
std::filesystem::path image_folder();

/// Assembles that folder from Debian's packages unless it is there, and returns it.
std::filesystem::path prepare_image();

/// Waits until no other process is making `path`. The lock lasts as long as the descriptor.
Fd lock_for_making(const std::filesystem::path& path);

}  // namespace twinvm::nested
