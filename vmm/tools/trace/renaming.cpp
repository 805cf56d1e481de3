#include <algorithm>

#include "backends/x86/operand.h"
#include "tools/trace/decoded.h"

namespace twinvm::trace {
namespace {

/// Clears the bits of a prefix that extend the registers of an address.
void drop_extensions(const ZydisDecodedInstruction& raw, Bytes& bytes) {
  constexpr std::uint8_t kInvertedIndexAndBase = 0x60;
  if ((raw.attributes & ZYDIS_ATTRIB_HAS_REX) != 0)
    bytes[raw.raw.rex.offset] &= ~(x86::kRexX | x86::kRexB);
  if (raw.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
    bytes[raw.raw.evex.offset + 1] |= kInvertedIndexAndBase;
  if (raw.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && raw.raw.vex.size == 3) {
    bytes[raw.raw.vex.offset + 1] |= kInvertedIndexAndBase;
  }
}

}  // namespace

Bytes Decoded::renamed(x86::Gpr pointer, x86::Gpr stack) const {
  constexpr std::uint8_t kReg = 0x38, kRm = 0x07, kHarmlessPrefix = 0x3e;
  Bytes code = copy_of(ByteView{bytes}.first(raw.length));
  std::uint8_t& modrm = code[raw.raw.modrm.offset];
  for (const ZydisDecodedOperand& operand : operands()) {
    if (general_index(operand) != general_index(ZYDIS_REGISTER_RSP)) continue;
    const bool in_reg = operand.encoding == ZYDIS_OPERAND_ENCODING_MODRM_REG;
    modrm = (modrm & ~(in_reg ? kReg : kRm)) | static_cast<unsigned>(stack) << (in_reg ? 3 : 0);
  }
  if (memory() == nullptr) return code;

  modrm = (modrm & kReg) | static_cast<unsigned>(pointer);
  drop_extensions(raw, code);
  // Those of FS, GS and a short address have had their effect.
  std::replace_if(
      code.begin(), code.begin() + raw.raw.prefix_count,
      [](std::uint8_t byte) { return byte == 0x64 || byte == 0x65 || byte == 0x67; },
      kHarmlessPrefix);
  const auto after = code.begin() + raw.raw.modrm.offset + 1;
  code.erase(after, after + ((raw.attributes & ZYDIS_ATTRIB_HAS_SIB) != 0 ? 1 : 0) +
                        raw.raw.disp.size / 8);
  return code;
}

}  // namespace twinvm::trace
