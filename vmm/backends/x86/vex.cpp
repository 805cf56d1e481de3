#include "backends/x86/vex.h"

#include <algorithm>

namespace twinvm::x86 {
namespace {

constexpr std::uint8_t kShortVex = 0xc5, kLongVex = 0xc4, kEvex = 0x62;
constexpr char kAddressSizePrefix = 0x67;

// The opcode maps that stand for the escapes 0F, 0F 38 and 0F 3A, and those of AVX512-FP16.
constexpr unsigned kMap0f = 1, kMap0f3a = 3, kFirstHalfMap = 5, kLastHalfMap = 6;

/// Only those of segment and address size may come first.
std::size_t count_vex_prefixes(ByteView code) {
  return std::min(text_of(code).find_first_not_of("\x26\x2e\x36\x3e\x64\x65\x67"), code.size());
}

struct VexPrefix {
  std::size_t size = 0;
  unsigned map = 0;
  std::uint8_t rex = 0;
};

std::optional<VexPrefix> read_vex_prefix(ByteView code) {
  if (code.size() < 3) return std::nullopt;
  const auto rex = static_cast<std::uint8_t>(~code[1] >> 5 & (kRexR | kRexX | kRexB));
  if (code[0] == kShortVex) return VexPrefix{2, kMap0f, static_cast<std::uint8_t>(rex & kRexR)};
  const bool evex = code[0] == kEvex;
  const unsigned map = code[1] & (evex ? 0x0fU : 0x1fU);
  const bool known =
      (map >= kMap0f && map <= kMap0f3a) || (evex && map >= kFirstHalfMap && map <= kLastHalfMap);
  constexpr std::uint8_t kAlwaysSet = 4;
  if (!known || (evex && (code[2] & kAlwaysSet) == 0)) return std::nullopt;
  return VexPrefix{evex ? 4U : 3U, map, rex};
}

bool has_immediate(unsigned map, std::uint8_t opcode) {
  constexpr std::string_view kShufflesShiftsAndCompares = "\x70\x71\x72\x73\xc2\xc4\xc5\xc6";
  return map == kMap0f3a ||
         (map == kMap0f &&
          kShufflesShiftsAndCompares.find(static_cast<char>(opcode)) != std::string_view::npos);
}

}  // namespace

bool is_vex(ByteView code) {
  const std::size_t at = count_vex_prefixes(code);
  return at < code.size() && (code[at] == kShortVex || code[at] == kLongVex || code[at] == kEvex);
}

std::optional<Instruction> decode_vex(ByteView code, VirtualAddress address) {
  constexpr std::uint8_t kZeroUpper = 0x77, kMaskedStore = 0xf7;
  code = code.first(std::min(code.size(), kLongestInstruction));
  const std::size_t prefixes = count_vex_prefixes(code);
  const auto vex = read_vex_prefix(code.subspan(prefixes));
  if (!vex || prefixes + vex->size >= code.size()) return std::nullopt;
  std::size_t size = prefixes + vex->size;
  const std::uint8_t opcode = code[size++];

  Instruction out{.address = address, .relocatable = true};
  if (vex->map != kMap0f || opcode != kZeroUpper) {
    const auto operand = decode_operand(vex->rex, code.subspan(size));
    if (!operand) return std::nullopt;
    if (operand->in_memory) out.memory = operand;
    out.touches_memory = operand->in_memory || (vex->map == kMap0f && opcode == kMaskedStore);
    if (operand->relative) {
      out.displacement_offset = size + 1;
      out.relocatable = std::ranges::count(code.first(prefixes), kAddressSizePrefix) == 0;
    }
    size += operand->size + (has_immediate(vex->map, opcode) ? 1 : 0);
  }
  if (size > code.size()) return std::nullopt;
  out.size = size;
  copy_bytes(code.first(size), out.encoding);
  return out;
}

}  // namespace twinvm::x86
