#include "base/checksum.h"

#include <xxhash.h>
#if __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // Picks the widest vector unit at run time.
#endif

#include <array>

#include "base/address.h"

namespace twinvm {

Checksum checksum(ByteView bytes, Checksum seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Checksum page_checksum(ByteView page) {
  static const Checksum zeros = checksum(std::array<std::uint8_t, kPageSize>{});
  return checksum(page) ^ zeros;
}

bool correct_one_bit(ByteSpan page, Checksum sum) {
  for (std::size_t bit = 0; bit < page.size() * 8; ++bit) {
    page[bit / 8] ^= 1U << bit % 8;
    if (page_checksum(page) == sum) return true;
    page[bit / 8] ^= 1U << bit % 8;
  }
  return false;
}

}  // namespace twinvm
