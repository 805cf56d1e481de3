// Which instructions the host may run in the guest's stead.

#include "tools/trace/decoded.h"

#include <algorithm>

namespace twinvm::trace {
namespace {

/// Those that only compute. No other reaches the host's processor from here.
constexpr std::array kComputing{
    ZYDIS_CATEGORY_ADOX_ADCX,   ZYDIS_CATEGORY_AES,        ZYDIS_CATEGORY_AVX,
    ZYDIS_CATEGORY_AVX2,        ZYDIS_CATEGORY_AVX512,     ZYDIS_CATEGORY_AVX512_BITALG,
    ZYDIS_CATEGORY_AVX512_VBMI, ZYDIS_CATEGORY_BINARY,     ZYDIS_CATEGORY_BITBYTE,
    ZYDIS_CATEGORY_BLEND,       ZYDIS_CATEGORY_BMI1,       ZYDIS_CATEGORY_BMI2,
    ZYDIS_CATEGORY_BROADCAST,   ZYDIS_CATEGORY_CMOV,       ZYDIS_CATEGORY_COMPRESS,
    ZYDIS_CATEGORY_CONFLICT,    ZYDIS_CATEGORY_CONVERT,    ZYDIS_CATEGORY_DATAXFER,
    ZYDIS_CATEGORY_EXPAND,      ZYDIS_CATEGORY_FCMOV,      ZYDIS_CATEGORY_FLAGOP,
    ZYDIS_CATEGORY_GFNI,        ZYDIS_CATEGORY_IFMA,       ZYDIS_CATEGORY_KMASK,
    ZYDIS_CATEGORY_LOGICAL,     ZYDIS_CATEGORY_LOGICAL_FP, ZYDIS_CATEGORY_LZCNT,
    ZYDIS_CATEGORY_MMX,         ZYDIS_CATEGORY_PCLMULQDQ,  ZYDIS_CATEGORY_ROTATE,
    ZYDIS_CATEGORY_SEMAPHORE,   ZYDIS_CATEGORY_SETCC,      ZYDIS_CATEGORY_SHA,
    ZYDIS_CATEGORY_SHIFT,       ZYDIS_CATEGORY_SSE,        ZYDIS_CATEGORY_STTNI,
    ZYDIS_CATEGORY_VAES,        ZYDIS_CATEGORY_VBMI2,      ZYDIS_CATEGORY_VEX,
    ZYDIS_CATEGORY_VFMA,        ZYDIS_CATEGORY_VPCLMULQDQ, ZYDIS_CATEGORY_X87_ALU};

constexpr std::array kIdle{ZYDIS_MNEMONIC_ENDBR64, ZYDIS_MNEMONIC_RDSSPQ, ZYDIS_MNEMONIC_PAUSE,
                           ZYDIS_MNEMONIC_LFENCE,  ZYDIS_MNEMONIC_MFENCE, ZYDIS_MNEMONIC_SFENCE};

bool is_among(auto value, const auto& all) { return std::ranges::count(all, value) != 0; }

bool is_ordinary(ZydisRegister reg) {
  constexpr std::array kClasses{ZYDIS_REGCLASS_X87, ZYDIS_REGCLASS_MMX, ZYDIS_REGCLASS_MASK,
                                ZYDIS_REGCLASS_FLAGS};
  constexpr std::array kOthers{ZYDIS_REGISTER_MXCSR, ZYDIS_REGISTER_X87CONTROL,
                               ZYDIS_REGISTER_X87STATUS, ZYDIS_REGISTER_X87TAG};
  return general_index(reg) || is_vector(reg) || is_among(ZydisRegisterGetClass(reg), kClasses) ||
         is_among(reg, kOthers);
}

/// Whether it touches just these bytes, and its encoding can be made to name others.
bool can_be_moved(const Decoded& decoded, const ZydisDecodedOperand& memory) {
  constexpr unsigned kLongestOfX87 = 80, kLongest = 512;
  const bool x87 = decoded.raw.meta.category == ZYDIS_CATEGORY_X87_ALU;
  const bool bit_string =
      decoded.mnemonic().starts_with("bt") && decoded.all[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
  return memory.encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM &&
         memory.mem.type == ZYDIS_MEMOP_TYPE_MEM && memory.size >= 8 &&
         memory.size <= (x87 ? kLongestOfX87 : kLongest) && !bit_string;
}

bool is_plain(const Decoded& decoded) {
  constexpr std::array kRenamable{ZYDIS_OPERAND_ENCODING_MODRM_REG,
                                  ZYDIS_OPERAND_ENCODING_MODRM_RM};
  const auto fits = [&](const ZydisDecodedOperand& operand) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) return can_be_moved(decoded, operand);
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER)
      return operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const bool stack = general_index(operand) == general_index(ZYDIS_REGISTER_RSP);
    return stack ? is_among(operand.encoding, kRenamable) : is_ordinary(operand.reg.value);
  };
  const std::uint32_t flags = decoded.written_flags() | decoded.raw.cpu_flags->tested;
  return is_among(decoded.raw.meta.category, kComputing) && (flags & ~kStatusFlags) == 0 &&
         (decoded.raw.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) == 0 &&
         std::ranges::all_of(decoded.operands(), fits);
}

Step::Kind kind_of_transfer(const Decoded& decoded, Step::Kind kind) {
  const ZydisDecodedInstruction& raw = decoded.raw;
  const bool near = raw.meta.branch_type == ZYDIS_BRANCH_TYPE_SHORT ||
                    raw.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
  constexpr std::array kRare{ZYDIS_MNEMONIC_LOOPE, ZYDIS_MNEMONIC_LOOPNE, ZYDIS_MNEMONIC_JECXZ};
  return near && raw.operand_width == 64 && !is_among(raw.mnemonic, kRare) ? kind
                                                                           : Step::Kind::lost;
}

}  // namespace

std::optional<unsigned> general_index(ZydisRegister reg) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  if (ZydisRegisterGetClass(whole) != ZYDIS_REGCLASS_GPR64) return std::nullopt;
  return whole - ZYDIS_REGISTER_RAX;
}

std::optional<unsigned> general_index(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? general_index(operand.reg.value)
                                                     : std::nullopt;
}

bool is_vector(ZydisRegister reg) {
  return reg >= ZYDIS_REGISTER_XMM0 && reg <= ZYDIS_REGISTER_ZMM31;
}

std::optional<Decoded> Decoded::of(ByteView code, VirtualAddress address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Decoded decoded{address};
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded.raw,
                                           decoded.all.data()))) {
    return std::nullopt;
  }
  copy_bytes(code.first(decoded.raw.length), decoded.bytes);
  return decoded;
}

const ZydisDecodedOperand* Decoded::memory() const {
  const auto named = operands().first(raw.operand_count_visible);
  const auto found =
      std::ranges::find(named, ZYDIS_OPERAND_TYPE_MEMORY, &ZydisDecodedOperand::type);
  return found == named.end() ? nullptr : &*found;
}

bool Decoded::surely_writes(const ZydisDecodedOperand& operand) const {
  // These may leave some of it as it is, whatever the tables say.
  const bool sparing = raw.avx.mask.mode == ZYDIS_MASK_MODE_MERGING ||
                       raw.mnemonic == ZYDIS_MNEMONIC_BSF || raw.mnemonic == ZYDIS_MNEMONIC_BSR ||
                       mnemonic().find("maskmov") != std::string_view::npos;
  return (operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0 && !sparing;
}

bool Decoded::only_writes(const ZydisDecodedOperand& operand) const {
  return operand.actions == ZYDIS_OPERAND_ACTION_WRITE && surely_writes(operand);
}

std::uint32_t Decoded::written_flags() const {
  const ZydisAccessedFlags& flags = *raw.cpu_flags;
  return flags.modified | flags.set_0 | flags.set_1 | flags.undefined;
}

std::uint32_t Decoded::replaced_flags() const {
  const ZydisInstructionCategory category = raw.meta.category;
  // A count of zero changes none.
  if (category == ZYDIS_CATEGORY_SHIFT || category == ZYDIS_CATEGORY_ROTATE) return 0;
  // Every processor clears the flag that the manuals leave open there.
  if (category == ZYDIS_CATEGORY_LOGICAL) return written_flags();
  return written_flags() & ~raw.cpu_flags->undefined;
}

Step::Kind Decoded::kind() const {
  using enum Step::Kind;
  const bool wide = raw.operand_width == 64;
  if (is_among(raw.mnemonic, kIdle)) return nothing;
  if (raw.mnemonic == ZYDIS_MNEMONIC_LEA)
    return raw.operand_width == 16 ? foreign : Step::Kind::address;
  if (raw.mnemonic == ZYDIS_MNEMONIC_LEAVE) return wide ? leave : foreign;
  if (raw.mnemonic == ZYDIS_MNEMONIC_SYSCALL) return system_call;
  if (raw.mnemonic == ZYDIS_MNEMONIC_POP) return wide && general_index(all[0]) ? pop : foreign;
  if (raw.mnemonic == ZYDIS_MNEMONIC_PUSH) {
    return wide && (all[0].type != ZYDIS_OPERAND_TYPE_REGISTER || general_index(all[0])) ? push
                                                                                         : foreign;
  }
  switch (raw.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH: return nothing;
    case ZYDIS_CATEGORY_CALL: return kind_of_transfer(*this, call);
    case ZYDIS_CATEGORY_RET: return kind_of_transfer(*this, ret);
    case ZYDIS_CATEGORY_UNCOND_BR: return kind_of_transfer(*this, jump);
    case ZYDIS_CATEGORY_COND_BR: return kind_of_transfer(*this, branch);
    case ZYDIS_CATEGORY_STRINGOP: {
      const bool simple =
          raw.address_width == 64 && (raw.attributes & ZYDIS_ATTRIB_HAS_SEGMENT) == 0;
      return simple && (mnemonic().starts_with("movs") || mnemonic().starts_with("stos")) ? string
                                                                                          : foreign;
    }
    default: return is_plain(*this) ? plain : foreign;
  }
}

}  // namespace twinvm::trace
