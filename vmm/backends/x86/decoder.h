#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "backends/x86/operand.h"
#include "base/address.h"

struct cs_insn;

namespace twinvm::x86 {

constexpr std::size_t kLongestInstruction = 15;

/// Where control goes after an instruction.
enum class Flow {
  next,      ///< To the following instruction.
  branch,    ///< To `target` or to the following instruction.
  jump,      ///< To `target`.
  call,      ///< To `target`, and perhaps back.
  computed,  ///< A return, or a jump through a register or memory.
  unknown,   ///< An indirect call, a system call, a trap or a privileged instruction.
};

struct Instruction {
  VirtualAddress address;
  std::uint8_t size = 0;
  std::array<std::uint8_t, kLongestInstruction> encoding{};
  Flow flow = Flow::next;
  VirtualAddress target;
  /// Where in the encoding the RIP-relative displacement is, or 0.
  std::uint8_t displacement_offset = 0;
  /// For REP MOVS, STOS and LODS, the bytes handled in one turn. Otherwise 0.
  std::uint8_t repeat_width = 0;
  bool touches_memory = false;
  bool no_operation = false;
  /// Whether Emitter::relocate can make it do the same from another address.
  bool relocatable = false;
  /// In 64-bit code, the place that it names and touches. Roughly: segments, and the scaling and
  /// vector indices of AVX, are left out.
  std::optional<Operand> memory;

  ByteView bytes() const { return ByteView{encoding}.first(size); }
  VirtualAddress end() const { return address + size; }
};

enum class CodeWidth : std::uint8_t { bits32, bits64 };

/// Decodes with Capstone, but for VEX and EVEX. One thread at a time.
class Decoder {
 public:
  /// With `only_capstone` it knows what it did when recordings of format 1 were made.
  explicit Decoder(bool only_capstone = false);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// It starts out at 64 bits.
  void set_width(CodeWidth width);

  /// The instruction at the start of `code`, if it is a known one.
  std::optional<Instruction> decode(ByteView code, VirtualAddress address);

  /// The same in Intel syntax, or "(unknown)".
  std::string disassemble(ByteView code, VirtualAddress address);

 private:
  bool read(ByteView code, VirtualAddress address);

  bool only_capstone_;
  CodeWidth width_ = CodeWidth::bits64;
  std::size_t handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

}  // namespace twinvm::x86
