#pragma once

#include "base/bytes.h"

namespace twinvm::nested::files {

/// The most file data in one FUSE message, and the largest message.
constexpr std::size_t kLargestTransfer = 128 * kKiB;
constexpr std::size_t kLargestMessage = kLargestTransfer + 4 * kKiB;

/// Reads one FUSE request or reply, each of which starts with its length, from a blocking stream.
/// Returns the length, or 0 if the stream ended.
std::size_t read_message(int stream, ByteSpan buffer);

}  // namespace twinvm::nested::files
