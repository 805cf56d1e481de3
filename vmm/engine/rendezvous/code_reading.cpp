#include "engine/rendezvous/code_reading.h"

#include "backends/cpu/registers.h"

namespace twinvm {
namespace {

/// Follows the instructions by which an address gets into a register. Arithmetic on one is left
/// out, as that seldom takes it far.
void follow_move(const x86::Instruction& instruction, cpu::Registers& regs,
                 const VirtualMemory& memory) {
  constexpr std::uint8_t kStore = 0x89, kLoad = 0x8b, kLea = 0x8d, kConstant = 0xc7;
  const ByteView bytes = instruction.bytes();
  const std::uint8_t rex = x86::is_rex(bytes[0]) ? bytes[0] : 0;
  const ByteView plain = bytes.subspan(rex != 0 ? 1 : 0);
  const bool to_operand = plain[0] == kStore || plain[0] == kConstant;
  if (!to_operand && plain[0] != kLoad && plain[0] != kLea) return;
  const auto operand = x86::decode_operand(rex, plain.subspan(1));
  if (!operand || (to_operand && operand->in_memory)) return;

  const auto value_of = [&](unsigned number) -> std::uint64_t& {
    return regs.*cpu::kRegisters[number].field;
  };
  const std::uint64_t width = (rex & x86::kRexW) != 0 ? UINT64_MAX : UINT32_MAX;
  if (to_operand) {
    value_of(operand->base.value()) =
        width & (plain[0] == kStore ? value_of(operand->reg) : load<std::int32_t>(plain, 2));
    return;
  }
  std::uint64_t value = operand->address(regs, instruction.end()).value;
  if (plain[0] == kLoad && operand->in_memory) {
    const Bytes word = memory.read(VirtualAddress{value}, sizeof value);
    value = word.size() == sizeof value ? load<std::uint64_t>(word) : 0;
  }
  value_of(operand->reg) = value & width;
}

/// Or the headers just before it, where a sum over a whole program begins.
bool is_code(VirtualAddress address, VirtualAddress reader, const VirtualMemory& memory) {
  constexpr std::size_t kMostHeaderPages = 16;
  if (address.page_start() == reader.page_start()) return true;
  for (std::size_t page = 0; page <= kMostHeaderPages; ++page) {
    const auto region = memory.region_of(address + page * kPageSize);
    if (!region || region->writable) return false;
    if (region->executable) return true;
  }
  return false;
}

}  // namespace

bool seems_to_read_code(std::span<const x86::Instruction> ahead, cpu::Registers regs,
                        const VirtualMemory& memory) {
  for (const x86::Instruction& instruction : ahead) {
    // A constant at a fixed place is no instruction.
    if (instruction.memory && !instruction.memory->relative &&
        is_code(instruction.memory->address(regs, instruction.end()), instruction.address,
                memory)) {
      return true;
    }
    follow_move(instruction, regs, memory);
  }
  return false;
}

}  // namespace twinvm
