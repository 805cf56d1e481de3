#include "backends/x86/operand.h"

#include "backends/cpu/registers.h"

namespace twinvm::x86 {

std::size_t count_prefixes(ByteView code) {
  const auto is_prefix = [](std::uint8_t byte) {
    constexpr std::string_view kLegacy = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";
    return is_rex(byte) || kLegacy.find(static_cast<char>(byte)) != std::string_view::npos;
  };
  return std::ranges::find_if_not(code, is_prefix) - code.begin();
}

VirtualAddress Operand::address(const cpu::Registers& regs, VirtualAddress end) const {
  std::uint64_t sum = displacement + (relative ? end.value : 0);
  if (base) sum += regs.*cpu::kRegisters[*base].field;
  if (index) sum += regs.*cpu::kRegisters[*index].field << shift;
  return VirtualAddress{sum};
}

std::optional<Operand> decode_operand(std::uint8_t rex, ByteView code) {
  constexpr unsigned kRegisterMode = 3, kHasSib = 4, kNoIndex = 4, kNoBase = 5;
  const auto number = [&](unsigned field, std::uint8_t extension) -> std::uint8_t {
    return (field & 7) + ((rex & extension) != 0 ? 8 : 0);
  };
  if (code.empty()) return std::nullopt;
  const unsigned mode = code[0] >> 6;
  Operand operand{
      .size = 1, .reg = number(code[0] >> 3, kRexR), .in_memory = mode != kRegisterMode};
  const bool has_sib = operand.in_memory && (code[0] & 7) == kHasSib;
  if (has_sib) {
    if (code.size() < ++operand.size) return std::nullopt;
    if (const std::uint8_t index = number(code[1] >> 3, kRexX); index != kNoIndex) {
      operand.index = index;
    }
    operand.shift = code[1] >> 6;
  }
  const std::uint8_t last = code[operand.size - 1];
  if (mode != 0 || (last & 7) != kNoBase) operand.base = number(last, kRexB);
  operand.relative = !operand.base && !has_sib;

  const ByteView rest = code.subspan(operand.size);
  const std::size_t width = mode == 1 ? 1 : mode == 2 || !operand.base ? 4 : 0;
  if (rest.size() < width) return std::nullopt;
  if (width != 0) {
    operand.displacement = width == 1 ? load<std::int8_t>(rest) : load<std::int32_t>(rest);
  }
  operand.size += width;
  return operand;
}

}  // namespace twinvm::x86
