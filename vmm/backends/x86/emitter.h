#pragma once

#include <cstdint>
#include <initializer_list>

#include "backends/x86/decoder.h"
#include "base/address.h"

namespace twinvm::x86 {

/// A general register, numbered as in instructions and in cpu::kRegisters.
enum class Gpr : std::uint8_t {
  rax,
  rcx,
  rdx,
  rbx,
  rsp,
  rbp,
  rsi,
  rdi,
  r8,
  r9,
  r10,
  r11,
  r12,
  r13,
  r14,
  r15
};

constexpr std::size_t kJumpSize = 5;

/// Writes machine code for a known address. Operands are in Intel order and as wide as the code,
/// and a VirtualAddress is a memory operand. Nothing here uses the stack.
class Emitter {
 public:
  /// A forward jump that waits for its destination.
  struct Label {
    std::size_t end_of_jump;
  };

  explicit Emitter(VirtualAddress origin, CodeWidth width = CodeWidth::bits64)
      : origin_(origin), wide_(width == CodeWidth::bits64) {}

  void mov(Gpr to, std::uint64_t value);
  void mov(Gpr to, VirtualAddress from);
  void mov(VirtualAddress to, Gpr from);
  void movabs_rax(VirtualAddress from);  ///< Reaches any address.
  void lea(Gpr to, Gpr base, Gpr index);
  void lea(Gpr to, Gpr base, std::int8_t offset);
  void movups(VirtualAddress to, unsigned xmm);
  void vextractf128_high(VirtualAddress to, unsigned ymm);
  void vmovups_zmm(VirtualAddress to, unsigned zmm);
  void kmovq(VirtualAddress to, unsigned mask);
  void fxsave(VirtualAddress to);
  void in_al(std::uint8_t port);
  void out_al(std::uint8_t port);
  void jmp(VirtualAddress to);

  void zero_extend(Gpr reg);  ///< Keeps the lower half.

  // Only these change flags.
  void cmp(Gpr reg, VirtualAddress with);
  void inc(VirtualAddress word);
  void shr(Gpr reg, std::uint8_t count);
  void bt(Gpr reg, std::uint8_t bit);
  void bts(Gpr reg, std::uint8_t bit);

  // These skip what is emitted until `bind`, which is at most 127 bytes.
  [[nodiscard]] Label jrcxz() { return skip(0xe3); }
  [[nodiscard]] Label jc() { return skip(0x72); }
  [[nodiscard]] Label jnc() { return skip(0x73); }
  [[nodiscard]] Label jmp() { return skip(0xeb); }
  void bind(Label label);

  /// Emits code that does here what a relocatable instruction does at its own address.
  void relocate(const Instruction& instruction);

  VirtualAddress here() const { return origin_ + code_.size(); }
  const Bytes& code() const { return code_; }

  /// False if some operand was more than 2 GiB away. The code is then of no use.
  bool in_reach() const { return in_reach_; }

 private:
  void emit(std::initializer_list<unsigned> bytes);
  void emit(ByteView bytes);
  Label skip(unsigned opcode);
  void rex_w(unsigned reg, unsigned index = 0, unsigned base = 0);
  void immediate(std::uint64_t value);
  void memory_operand(unsigned reg, VirtualAddress address, std::size_t bytes_after = 0);
  std::int32_t distance(VirtualAddress from, VirtualAddress to);
  void relocate_branch(const Instruction& instruction);

  VirtualAddress origin_;
  bool wide_;
  Bytes code_;
  bool in_reach_ = true;
};

}  // namespace twinvm::x86
