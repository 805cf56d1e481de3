#include "backends/x86/emitter.h"

#include <cassert>
#include <utility>

namespace twinvm::x86 {
namespace {

constexpr unsigned number(Gpr reg) { return static_cast<unsigned>(reg); }
constexpr unsigned low(unsigned reg) { return reg & 7; }
constexpr unsigned high(unsigned reg) { return reg >> 3; }

/// The ModRM byte for a register as the operand.
constexpr unsigned direct(unsigned reg, Gpr operand) {
  return 0xc0 | low(reg) << 3 | low(number(operand));
}

/// The ModRM byte for [SIB + 8-bit displacement], the one form that every base register has.
constexpr unsigned with_sib(unsigned reg) { return 0x44 | low(reg) << 3; }

}  // namespace

void Emitter::mov(Gpr to, std::uint64_t value) {
  rex_w(0, 0, number(to));
  emit({0xb8 | low(number(to))});
  immediate(value);
}

void Emitter::mov(Gpr to, VirtualAddress from) {
  rex_w(number(to));
  emit({0x8b});
  memory_operand(number(to), from);
}

void Emitter::mov(VirtualAddress to, Gpr from) {
  rex_w(number(from));
  emit({0x89});
  memory_operand(number(from), to);
}

void Emitter::movabs_rax(VirtualAddress from) {
  rex_w(0);
  emit({0xa1});
  immediate(from.value);
}

void Emitter::lea(Gpr to, Gpr base, Gpr index) {
  assert(index != Gpr::rsp);
  rex_w(number(to), number(index), number(base));
  emit({0x8d, with_sib(number(to)), low(number(index)) << 3 | low(number(base)), 0});
}

void Emitter::lea(Gpr to, Gpr base, std::int8_t offset) {
  constexpr unsigned kNoIndex = 0x20;
  rex_w(number(to), 0, number(base));
  emit({0x8d, with_sib(number(to)), kNoIndex | low(number(base)),
        static_cast<std::uint8_t>(offset)});
}

void Emitter::movups(VirtualAddress to, unsigned xmm) {
  if (wide_) emit({0x40 | high(xmm) << 2});
  emit({0x0f, 0x11});
  memory_operand(xmm, to);
}

void Emitter::vextractf128_high(VirtualAddress to, unsigned ymm) {
  emit({0xc4, high(ymm) != 0 ? 0x63U : 0xe3U, 0x7d, 0x19});
  memory_operand(ymm, to, 1);
  emit({1});
}

void Emitter::vmovups_zmm(VirtualAddress to, unsigned zmm) {
  // The register's two high bits are stored inverted.
  emit({0x62, 0xf1U ^ ((zmm & 8) << 4 | (zmm & 16)), 0x7c, 0x48, 0x11});
  memory_operand(zmm, to);
}

void Emitter::kmovq(VirtualAddress to, unsigned mask) {
  emit({0xc4, 0xe1, 0xf8, 0x91});
  memory_operand(mask, to);
}

void Emitter::fxsave(VirtualAddress to) {
  emit({0x0f, 0xae});
  memory_operand(0, to);
}

void Emitter::in_al(std::uint8_t port) { emit({0xe4, port}); }

void Emitter::out_al(std::uint8_t port) { emit({0xe6, port}); }

void Emitter::jmp(VirtualAddress to) {
  const std::int32_t offset = distance(here() + kJumpSize, to);
  emit({0xe9});
  emit(bytes_of(offset));
}

void Emitter::zero_extend(Gpr reg) {
  assert(high(number(reg)) == 0);
  emit({0x89, direct(number(reg), reg)});
}

void Emitter::cmp(Gpr reg, VirtualAddress with) {
  rex_w(number(reg));
  emit({0x3b});
  memory_operand(number(reg), with);
}

void Emitter::inc(VirtualAddress word) {
  rex_w(0);
  emit({0xff});
  memory_operand(0, word);
}

void Emitter::shr(Gpr reg, std::uint8_t count) {
  rex_w(0, 0, number(reg));
  emit({0xc1, direct(5, reg), count});
}

void Emitter::bt(Gpr reg, std::uint8_t bit) {
  rex_w(0, 0, number(reg));
  emit({0x0f, 0xba, direct(4, reg), bit});
}

void Emitter::bts(Gpr reg, std::uint8_t bit) {
  rex_w(0, 0, number(reg));
  emit({0x0f, 0xba, direct(5, reg), bit});
}

Emitter::Label Emitter::skip(unsigned opcode) {
  emit({opcode, 0});
  return {code_.size()};
}

void Emitter::bind(Label label) {
  const std::size_t skipped = code_.size() - label.end_of_jump;
  assert(std::in_range<std::int8_t>(skipped));
  code_[label.end_of_jump - 1] = skipped;
}

void Emitter::relocate(const Instruction& instruction) {
  assert(instruction.relocatable);
  if (instruction.flow == Flow::jump) return jmp(instruction.target);
  if (instruction.flow == Flow::branch) return relocate_branch(instruction);

  const std::size_t start = code_.size();
  emit(instruction.bytes());
  if (const std::size_t offset = instruction.displacement_offset; offset != 0) {
    const std::int64_t displacement = load<std::int32_t>(instruction.bytes(), offset);
    store(code_, start + offset, distance(here(), instruction.end() + displacement));
  }
}

void Emitter::relocate_branch(const Instruction& instruction) {
  constexpr unsigned kShortJcc = 0x70, kNearJcc = 0x80, kCondition = 0x0f;
  const ByteView bytes = instruction.bytes();
  const bool near = bytes.size() >= 6;
  const unsigned opcode = bytes[bytes.size() - (near ? 5 : 2)];
  if (near || (opcode & ~kCondition) == kShortJcc) {
    emit({0x0f, kNearJcc | (opcode & kCondition)});
    const std::int32_t offset = distance(here() + sizeof offset, instruction.target);
    return emit(bytes_of(offset));
  }
  // LOOP and JRCXZ have no long form. Taken, they hop over a short jump and onto a long one.
  emit(bytes.first(bytes.size() - 1));
  emit({2, 0xeb, kJumpSize});
  jmp(instruction.target);
}

void Emitter::emit(std::initializer_list<unsigned> bytes) {
  for (const unsigned byte : bytes) code_.push_back(byte);
}

void Emitter::emit(ByteView bytes) {
  for (const std::uint8_t byte : bytes) code_.push_back(byte);
}

void Emitter::rex_w(unsigned reg, unsigned index, unsigned base) {
  if (wide_) emit({0x48 | high(reg) << 2 | high(index) << 1 | high(base)});
}

void Emitter::immediate(std::uint64_t value) {
  emit(bytes_of(value).first(wide_ ? sizeof(std::uint64_t) : sizeof(std::uint32_t)));
}

/// The same encoding is relative to RIP in 64-bit code, and absolute in 32-bit code.
void Emitter::memory_operand(unsigned reg, VirtualAddress address, std::size_t bytes_after) {
  emit({0x05 | low(reg) << 3});
  if (!wide_) return immediate(address.value);
  const std::int32_t offset = distance(here() + sizeof offset + bytes_after, address);
  emit(bytes_of(offset));
}

std::int32_t Emitter::distance(VirtualAddress from, VirtualAddress to) {
  const auto offset = static_cast<std::int64_t>(to - from);
  in_reach_ = in_reach_ && (!wide_ || std::in_range<std::int32_t>(offset));
  return static_cast<std::int32_t>(offset);
}

}  // namespace twinvm::x86
