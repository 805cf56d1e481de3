#pragma once

// How a disk's format is decided. A guest can write any header to a raw disk, and a qcow2 header
// can name any file of the host's as its backing file. So the bytes alone never decide.

#include <filesystem>
#include <optional>

#include "base/bytes.h"

namespace twinvm::world {

enum class DiskFormat : std::uint8_t { raw, qcow2 };

/// The format, as QEMU calls it, that an image which starts so claims to have.
std::optional<std::string_view> claimed_format(ByteView start);

/// The file that stands beside a raw image once its guest has given it such a start.
std::filesystem::path raw_mark_of(const std::filesystem::path& image);

}  // namespace twinvm::world
