#include "backends/x86/xsave.h"

#include <algorithm>

#include "backends/x86/emitter.h"
#include "backends/x86/escapes.h"

namespace twinvm::x86 {
namespace {

constexpr std::string_view kXsaveOpcode = "\x0f\xae";

bool starts_with_xsave(ByteView code) {
  constexpr unsigned kExtension = 4, kRegisterMode = 3;
  if (code.size() <= kXsaveOpcode.size() || !text_of(code).starts_with(kXsaveOpcode)) return false;
  const std::uint8_t modrm = code[kXsaveOpcode.size()];
  return (modrm >> 3 & 7) == kExtension && modrm >> 6 != kRegisterMode;
}

}  // namespace

std::vector<std::size_t> find_xsave_opcodes(ByteView code) {
  auto offsets = find_escapes<static_cast<std::uint8_t>(kXsaveOpcode[1])>(code);
  std::erase_if(offsets, [&](std::size_t at) { return !starts_with_xsave(code.subspan(at)); });
  return offsets;
}

std::optional<Bytes> xsave_trap(ByteView code) {
  const bool has_rex = !code.empty() && is_rex(code[0]);
  const ByteView plain = code.subspan(has_rex ? 1 : 0);
  if (!starts_with_xsave(plain)) return std::nullopt;
  const ByteView rest = plain.subspan(kXsaveOpcode.size());
  const auto operand = decode_operand(0, rest);
  if (!operand) return std::nullopt;

  Emitter out{{}};
  out.out_al(has_rex ? kXsaveWithRexPort : kXsavePort);
  Bytes trap = out.code();
  if (has_rex) trap.push_back(code[0]);
  std::ranges::copy(rest.first(operand->size), std::back_inserter(trap));
  return trap;
}

std::optional<XsaveOperand> decode_xsave_operand(std::uint16_t port, ByteView code,
                                                 const cpu::Registers& regs) {
  const std::size_t prefixes = port == kXsaveWithRexPort ? 1 : 0;
  if (code.empty()) return std::nullopt;
  const auto operand = decode_operand(prefixes != 0 ? code[0] : 0, code.subspan(prefixes));
  if (!operand) return std::nullopt;
  const std::size_t size = prefixes + operand->size;
  return XsaveOperand{operand->address(regs, VirtualAddress{regs.rip + size}), size};
}

}  // namespace twinvm::x86
