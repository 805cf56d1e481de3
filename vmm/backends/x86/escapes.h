#pragma once

#include <emmintrin.h>

#include <bit>

#include "base/bytes.h"

namespace twinvm::x86 {

/// The first byte of every two-byte opcode.
constexpr std::uint8_t kEscape = 0x0f;

/// The offsets in `code` where an escape is followed by one of `Seconds`. All of a program's code
/// goes through this when it starts, and every fortieth byte of that is an escape.
template <std::uint8_t... Seconds>
std::vector<std::size_t> find_escapes(ByteView code) {
  std::vector<std::size_t> offsets;
  std::size_t at = 0;
  const auto equal = [&](std::size_t from, std::uint8_t byte) -> unsigned {
    const __m128i lanes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&code[from]));
    return _mm_movemask_epi8(_mm_cmpeq_epi8(lanes, _mm_set1_epi8(static_cast<char>(byte))));
  };
  for (; at + sizeof(__m128i) < code.size(); at += sizeof(__m128i)) {
    unsigned found = equal(at, kEscape) & (equal(at + 1, Seconds) | ...);
    for (; found != 0; found &= found - 1) offsets.push_back(at + std::countr_zero(found));
  }
  for (; at + 1 < code.size(); ++at) {
    if (code[at] == kEscape && ((code[at + 1] == Seconds) || ...)) offsets.push_back(at);
  }
  return offsets;
}

}  // namespace twinvm::x86
