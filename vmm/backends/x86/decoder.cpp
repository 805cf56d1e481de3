#include "backends/x86/decoder.h"

#include <capstone/capstone.h>

#include <algorithm>

#include "backends/x86/vex.h"
#include "base/error.h"

namespace twinvm::x86 {
namespace {

std::span<const cs_x86_op> operands(const cs_insn& raw) {
  return {raw.detail->x86.operands, raw.detail->x86.op_count};
}

bool in_group(const cs_insn& raw, int group) {
  return std::ranges::count(std::span{raw.detail->groups, raw.detail->groups_count}, group) != 0;
}

bool leaves_ordinary_code(const cs_insn& raw) {
  switch (raw.id) {
    case X86_INS_IN:
    case X86_INS_INSB:
    case X86_INS_INSW:
    case X86_INS_INSD:
    case X86_INS_OUT:
    case X86_INS_OUTSB:
    case X86_INS_OUTSW:
    case X86_INS_OUTSD:
    case X86_INS_HLT:
    case X86_INS_UD0:
    case X86_INS_UD2:
    case X86_INS_UD2B:
    case X86_INS_SYSCALL:
    case X86_INS_SYSENTER:
    case X86_INS_LJMP:
    case X86_INS_LCALL:
    case X86_INS_RETF:
    case X86_INS_RETFQ:
    case X86_INS_XBEGIN:
    case X86_INS_POPFQ:
    case X86_INS_RDTSC:
    case X86_INS_RDTSCP:
    case X86_INS_CPUID:
    case X86_INS_RDRAND:
    case X86_INS_RDSEED: return true;
    default:
      return in_group(raw, CS_GRP_INT) || in_group(raw, CS_GRP_IRET) ||
             in_group(raw, CS_GRP_PRIVILEGE);
  }
}

Flow flow_of(const cs_insn& raw) {
  if (leaves_ordinary_code(raw)) return Flow::unknown;
  const bool direct = operands(raw).size() == 1 && operands(raw)[0].type == X86_OP_IMM;
  if (raw.id == X86_INS_RET) return Flow::computed;
  if (raw.id == X86_INS_CALL) return direct ? Flow::call : Flow::unknown;
  if (raw.id == X86_INS_JMP) return direct ? Flow::jump : Flow::computed;
  const bool loop = raw.id == X86_INS_LOOP || raw.id == X86_INS_LOOPE || raw.id == X86_INS_LOOPNE;
  return loop || in_group(raw, CS_GRP_JUMP) ? Flow::branch : Flow::next;
}

std::uint8_t repeat_width(const cs_insn& raw) {
  constexpr std::uint8_t kMovs = 0xa4, kMovsWide = 0xa5, kStos = 0xaa, kLodsWide = 0xad;
  const cs_x86& x86 = raw.detail->x86;
  const std::uint8_t opcode = x86.opcode[0];
  const bool string =
      (opcode >= kMovs && opcode <= kMovsWide) || (opcode >= kStos && opcode <= kLodsWide);
  const bool repeated = std::ranges::any_of(std::span{raw.bytes, raw.size}, [](std::uint8_t byte) {
    return byte == X86_PREFIX_REP || byte == X86_PREFIX_REPNE;
  });
  return string && repeated && x86.addr_size == 8 ? operands(raw)[0].size : 0;
}

/// An x87 instruction leaves its own address in the processor, and FXSAVE stores that.
bool is_x87(const cs_insn& raw) {
  constexpr std::uint8_t kX87Mask = 0xf8, kX87 = 0xd8;
  return (raw.detail->x86.opcode[0] & kX87Mask) == kX87 || raw.mnemonic[0] == 'f';
}

/// Capstone's own displacement offset is wrong for some vector encodings, so look for the value,
/// right after a ModRM byte that selects RIP.
std::uint8_t find_displacement(ByteView encoding, std::int64_t displacement) {
  constexpr std::uint8_t kModeAndBase = 0xc7, kRipRelative = 0x05;
  for (std::size_t offset = 2; offset + sizeof(std::int32_t) <= encoding.size(); ++offset) {
    if ((encoding[offset - 1] & kModeAndBase) == kRipRelative &&
        load<std::int32_t>(encoding, offset) == displacement) {
      return offset;
    }
  }
  return 0;
}

/// Without a ModRM byte it is most likely a string instruction, whose source is at RSI.
std::optional<Operand> place_of(const cs_insn& raw) {
  constexpr std::uint8_t kRsi = 6;
  const cs_x86& x86 = raw.detail->x86;
  if (x86.encoding.modrm_offset == 0) return Operand{.base = kRsi};
  const ByteView bytes{raw.bytes, raw.size};
  return decode_operand(x86.rex,
                        bytes.subspan(std::min<std::size_t>(x86.encoding.modrm_offset, raw.size)));
}

void describe_memory(const cs_insn& raw, Instruction& out) {
  const bool only_address = raw.id == X86_INS_LEA || raw.id == X86_INS_NOP;
  const bool stack =
      std::ranges::count(std::span{raw.detail->regs_write, raw.detail->regs_write_count},
                         X86_REG_RSP) != 0;
  out.touches_memory = stack || out.flow == Flow::call || raw.id == X86_INS_RET;
  for (const cs_x86_op& operand : operands(raw)) {
    if (operand.type != X86_OP_MEM) continue;
    out.touches_memory = out.touches_memory || !only_address;
    if (!only_address) out.memory = place_of(raw);
    if (operand.mem.base == X86_REG_RIP) {
      out.displacement_offset = find_displacement(out.bytes(), operand.mem.disp);
    }
    if (operand.mem.base == X86_REG_EIP ||
        (operand.mem.base == X86_REG_RIP && out.displacement_offset == 0)) {
      out.relocatable = false;
    }
  }
}

}  // namespace

Decoder::Decoder(bool only_capstone) : only_capstone_(only_capstone) {
  if (const cs_err error = cs_open(CS_ARCH_X86, CS_MODE_64, &handle_); error != CS_ERR_OK) {
    fail("Capstone: {}", cs_strerror(error));
  }
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  instruction_ = cs_malloc(handle_);
}

Decoder::~Decoder() {
  cs_free(instruction_, 1);
  cs_close(&handle_);
}

void Decoder::set_width(CodeWidth width) {
  width_ = width;
  cs_option(handle_, CS_OPT_MODE, width == CodeWidth::bits64 ? CS_MODE_64 : CS_MODE_32);
}

bool Decoder::read(ByteView code, VirtualAddress address) {
  const std::uint8_t* start = code.data();
  std::size_t size = std::min(code.size(), kLongestInstruction);
  return cs_disasm_iter(handle_, &start, &size, &address.value, instruction_);
}

std::optional<Instruction> Decoder::decode(ByteView code, VirtualAddress address) {
  if (width_ == CodeWidth::bits64 && !only_capstone_ && is_vex(code)) {
    return decode_vex(code, address);
  }
  if (!read(code, address)) return std::nullopt;
  const cs_insn& raw = *instruction_;
  Instruction out{.address = address,
                  .size = static_cast<std::uint8_t>(raw.size),
                  .flow = flow_of(raw),
                  .repeat_width = repeat_width(raw)};
  std::copy_n(raw.bytes, raw.size, out.encoding.begin());
  if (out.flow == Flow::branch || out.flow == Flow::jump || out.flow == Flow::call) {
    out.target = VirtualAddress{static_cast<std::uint64_t>(operands(raw)[0].imm)};
  }
  // A call would push the wrong return address.
  out.relocatable = out.flow != Flow::unknown && out.flow != Flow::call && !is_x87(raw);
  out.no_operation = raw.id == X86_INS_NOP;
  describe_memory(raw, out);
  return out;
}

std::string Decoder::disassemble(ByteView code, VirtualAddress address) {
  if (!read(code, address)) return "(unknown)";
  const std::string_view arguments = instruction_->op_str;
  return fmt::format("{}{}{}", instruction_->mnemonic, arguments.empty() ? "" : " ", arguments);
}

}  // namespace twinvm::x86
