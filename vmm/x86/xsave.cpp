#include "x86/xsave.h"

#include <algorithm>

#include "kvm/registers.h"
#include "x86/emitter.h"
#include "x86/escapes.h"

namespace twinvm::x86 {
namespace {

constexpr std::string_view kXsaveOpcode = "\x0f\xae";

/// A ModRM byte, or a SIB byte, whose parts are then the scale, the index and the base.
struct Fields {
  explicit Fields(std::uint8_t byte) : mode(byte >> 6), reg(byte >> 3 & 7), base(byte & 7) {}

  unsigned mode;
  unsigned reg;
  unsigned base;
};

bool starts_with_xsave(ByteView code) {
  constexpr unsigned kExtension = 4, kRegisterMode = 3;
  if (code.size() <= kXsaveOpcode.size() || !text_of(code).starts_with(kXsaveOpcode)) return false;
  const Fields modrm{code[kXsaveOpcode.size()]};
  return modrm.reg == kExtension && modrm.mode != kRegisterMode;
}

/// `code` starts at the ModRM byte, and so does the instruction pointer.
std::optional<XsaveOperand> decode_address(std::uint8_t rex, ByteView code, const kvm_regs& regs) {
  constexpr unsigned kHasSib = 4, kNoIndex = 4, kNoBase = 5, kExtendsBase = 1, kExtendsIndex = 2;
  const auto value_of = [&](unsigned number) { return regs.*kvm::kRegisters[number].field; };
  if (code.empty()) return std::nullopt;
  const Fields modrm{code[0]};
  const bool has_sib = modrm.base == kHasSib;
  if (has_sib && code.size() < 2) return std::nullopt;
  const Fields last{code[has_sib ? 1 : 0]};
  const bool has_base = modrm.mode != 0 || last.base != kNoBase;
  const std::size_t start = has_sib ? 2 : 1;
  const std::size_t size = start + (modrm.mode == 1 ? 1 : modrm.mode == 2 || !has_base ? 4 : 0);
  if (code.size() < size) return std::nullopt;

  std::uint64_t address = 0;
  if (size > start) {
    address = modrm.mode == 1 ? load<std::int8_t>(code, start) : load<std::int32_t>(code, start);
  }
  if (has_base) address += value_of(last.base + ((rex & kExtendsBase) != 0 ? 8 : 0));
  if (!has_base && !has_sib) address += regs.rip + size;
  const unsigned index = last.reg + ((rex & kExtendsIndex) != 0 ? 8 : 0);
  if (has_sib && index != kNoIndex) address += value_of(index) << last.mode;
  return XsaveOperand{VirtualAddress{address}, size};
}

}  // namespace

std::vector<std::size_t> find_xsave_opcodes(ByteView code) {
  auto offsets = find_escapes<static_cast<std::uint8_t>(kXsaveOpcode[1])>(code);
  std::erase_if(offsets, [&](std::size_t at) { return !starts_with_xsave(code.subspan(at)); });
  return offsets;
}

std::optional<Bytes> xsave_trap(ByteView code) {
  const bool has_rex = !code.empty() && code[0] >> 4 == 4;
  const ByteView plain = code.subspan(has_rex ? 1 : 0);
  if (!starts_with_xsave(plain)) return std::nullopt;
  const ByteView rest = plain.subspan(kXsaveOpcode.size());
  const auto operand = decode_address(0, rest, {});
  if (!operand) return std::nullopt;

  Emitter out{{}};
  out.out_al(has_rex ? kXsaveWithRexPort : kXsavePort);
  Bytes trap = out.code();
  if (has_rex) trap.push_back(code[0]);
  std::ranges::copy(rest.first(operand->size), std::back_inserter(trap));
  return trap;
}

std::optional<XsaveOperand> decode_xsave_operand(std::uint16_t port, ByteView code,
                                                 const kvm_regs& regs) {
  if (port == kXsavePort) return decode_address(0, code, regs);
  if (code.empty()) return std::nullopt;
  kvm_regs after_rex = regs;
  ++after_rex.rip;
  auto operand = decode_address(code[0], code.subspan(1), after_rex);
  if (operand) ++operand->size;
  return operand;
}

}  // namespace twinvm::x86
