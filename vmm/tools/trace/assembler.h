#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>

#include "backends/x86/emitter.h"
#include "base/bytes.h"

namespace twinvm::trace {

using x86::Gpr;

/// Writes the host's code where it is to run. Operands are in Intel order, and 64 bits wide unless
/// a name says otherwise.
class Assembler {
 public:
  /// In memory: an object near the code, or what registers point to.
  struct At {
    explicit At(const void* its_object) : object(its_object) {}
    explicit At(Gpr its_base, std::int32_t its_offset = 0, std::optional<Gpr> its_index = {},
                unsigned its_shift = 0)
        : base(its_base), offset(its_offset), index(its_index), shift(its_shift) {}

    const void* object = nullptr;
    Gpr base = Gpr::rax;
    std::int32_t offset = 0;
    std::optional<Gpr> index;
    unsigned shift = 0;
  };

  /// Numbered as in their opcodes.
  enum class Op : std::uint8_t { add = 0, bit_or = 1, bit_and = 4, sub = 5, bit_xor = 6, cmp = 7 };
  enum class If : std::uint8_t { below = 2, equal = 4, not_equal = 5 };

  /// A forward jump that waits for its destination, which is at most 127 bytes on.
  struct Label {
    std::uint8_t* end_of_jump;
  };

  explicit Assembler(std::uint8_t* start) : at_(start) {}
  std::uint8_t* here() const { return at_; }

  void mov(Gpr to, At from) { with(0x8b, number(to), from); }
  void mov(At to, Gpr from) { with(0x89, number(from), to); }
  void mov(Gpr to, Gpr from) { with(0x8b, number(to), from); }
  void mov(Gpr to, std::uint64_t value) {
    emit({kRexW | number(to) / 8, 0xb8 + number(to) % 8});
    put(value);
  }
  void mov16(At to, Gpr from) {
    emit({0x66});
    with(0x89, number(from), to, kRex);
  }
  void movzx16(Gpr to, At from) { with(0x0f'b7, number(to), from); }
  void zero_extend32(Gpr reg) { with(0x8b, number(reg), reg, kRex); }
  void lea(Gpr to, At from) { with(0x8d, number(to), from); }

  void op(Op what, Gpr to, At from) { with(number(what) * 8 + 3, number(to), from); }
  void op(Op what, Gpr to, Gpr from) { with(number(what) * 8 + 3, number(to), from); }
  void op(Op what, Gpr to, std::int32_t value) {
    with(0x81, number(what), to);
    put(value);
  }
  void op(Op what, At to, std::int32_t value) {
    with(0x81, number(what), to, kRexW, sizeof value);
    put(value);
  }
  void op8(Op what, At to, std::uint8_t value) {
    with(0x80, number(what), to, kRex, sizeof value);
    put(value);
  }
  void shl(Gpr reg, std::uint8_t count) { with(0xc1, 4, reg), put(count); }
  void shr(Gpr reg, std::uint8_t count) { with(0xc1, 5, reg), put(count); }
  void invert(Gpr reg) { with(0xf7, 2, reg); }

  /// LAHF and SETO AL, and the way back from there.
  void flags_to_ax() { emit({0x9f, 0x0f, 0x90, 0xc0}); }
  void flags_from_ax() { emit({0x04, 0x7f, 0x9e}); }

  void pop(At to) { with(0x8f, 0, to, kRex); }
  void ret() { emit({0xc3}); }
  void call(const std::uint8_t* to) { emit({0xe8}), distance_to(to); }
  void jmp(const std::uint8_t* to) { emit({0xe9}), distance_to(to); }
  void jmp(At through) { with(0xff, 4, through, kRex); }
  void jump(If condition, const std::uint8_t* to) {
    emit({0x0f, 0x80 + number(condition)}), distance_to(to);
  }
  [[nodiscard]] Label skip(If condition) { return emit({0x70 + number(condition), 0}), Label{at_}; }
  [[nodiscard]] Label skip() { return emit({0xeb, 0}), Label{at_}; }
  void bind(Label label) const { label.end_of_jump[-1] = at_ - label.end_of_jump; }

  void emit(ByteView bytes) { at_ = std::copy(bytes.begin(), bytes.end(), at_); }

 private:
  static constexpr unsigned kRex = 0x40, kRexW = 0x48;

  static constexpr unsigned number(auto value) { return static_cast<unsigned>(value); }

  void emit(std::initializer_list<unsigned> bytes) {
    for (const unsigned byte : bytes) *at_++ = byte;
  }
  void put(auto value) { emit(bytes_of(value)); }
  void distance_to(const void* target, std::size_t bytes_after = 0) {
    put(static_cast<std::int32_t>(static_cast<const std::uint8_t*>(target) -
                                  (at_ + 4 + bytes_after)));
  }

  void with(unsigned opcode, unsigned reg, Gpr other, unsigned rex = kRexW) {
    emit({rex | reg / 8 << 2 | number(other) / 8, opcode, 0xc0 | reg % 8 << 3 | number(other) % 8});
  }

  void with(unsigned opcode, unsigned reg, const At& other, unsigned rex = kRexW,
            std::size_t bytes_after = 0) {
    const unsigned index = number(other.index.value_or(Gpr::rsp));
    emit({rex | reg / 8 << 2 | index / 8 << 1 | number(other.base) / 8});
    if (opcode > UINT8_MAX) emit({opcode >> 8});
    emit({opcode & UINT8_MAX});
    if (other.object != nullptr)
      return emit({0x05 | reg % 8 << 3}), distance_to(other.object, bytes_after);
    emit({0x84 | reg % 8 << 3, other.shift << 6 | index % 8 << 3 | number(other.base) % 8});
    put(other.offset);
  }

  std::uint8_t* at_;
};

}  // namespace twinvm::trace
