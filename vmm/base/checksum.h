#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace twinvm {

using Checksum = std::uint64_t;

/// XXH3. Pass one checksum as the seed of the next to cover several buffers.
Checksum checksum(ByteView bytes, Checksum seed = 0);

/// The checksum of one page, offset so that a page of zeros has the checksum 0.
Checksum page_checksum(ByteView page);

/// Flips the one bit that gives a page this checksum, if there is such a bit. It takes some
/// milliseconds, and has one chance in 2^49 of a wrong answer.
bool correct_one_bit(ByteSpan page, Checksum sum);

}  // namespace twinvm
