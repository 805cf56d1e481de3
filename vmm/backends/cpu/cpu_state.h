#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/cpu/registers.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/format/raw.h"
#include "base/format/version.h"

namespace twinvm::cpu {

/// What AVX-512 adds. It is all zeros on a processor without that.
struct Avx512State {
  static constexpr std::size_t kMasks = 8;

  std::array<std::uint64_t, kMasks> masks{};
  std::array<std::array<std::uint8_t, 32>, 16> zmm_high{};  ///< Of ZMM0 to ZMM15.
  std::array<std::array<std::uint8_t, 64>, 16> more_zmm{};  ///< ZMM16 to ZMM31.

  bool operator==(const Avx512State&) const = default;
};

/// The x87 and vector registers. Up to `avx512` this is XSAVE's standard layout, and for the rest
/// see XsaveLayout. A component that is not in use holds its initial values.
struct VectorState {
  static constexpr std::size_t kRegisters = 16, kRegistersWithAvx512 = 32;
  static constexpr std::size_t kSizeWithAvx = 832;
  using Lane = std::array<std::uint8_t, 16>;

  std::uint16_t x87_control = 0x37f;
  std::uint16_t x87_status = 0;
  std::uint16_t x87_tags = 0;
  std::uint16_t x87_opcode = 0;
  std::uint64_t x87_instruction = 0;
  std::uint64_t x87_operand = 0;
  std::uint32_t mxcsr = 0x1f80;
  std::uint32_t mxcsr_mask = 0;
  std::array<Lane, 8> x87{};
  std::array<Lane, kRegisters> xmm{};
  std::array<std::uint8_t, 96> reserved{};
  std::uint64_t in_use = 0;
  std::array<std::uint8_t, 56> rest_of_header{};
  std::array<Lane, kRegisters> ymm_high{};
  Avx512State avx512;

  // The bits of `in_use`.
  static constexpr std::uint64_t kX87 = 1, kSse = 2, kAvx = 4, kAvx512 = 0xe0;

  /// Where in this structure a byte of a ZMM register is. XMM and YMM are its first 16 and 32.
  static std::size_t offset_of(unsigned zmm, unsigned byte);

  void serialize(auto& archive) {
    archive(reinterpret_cast<std::array<std::uint8_t, kSizeWithAvx>&>(*this));
    since(2, archive, raw(avx512));
  }
};
static_assert(offsetof(VectorState, avx512) == VectorState::kSizeWithAvx);

/// Everything about one processor that a guest can observe.
struct CpuState {
  Registers regs{};
  SpecialRegisters special{};
  VectorState vector;
  std::uint64_t xcr0 = 0;
  Events events{};
  DebugRegisters debug{};
  std::vector<std::pair<std::uint32_t, std::uint64_t>> msrs;

  /// The guest never leaves ring 3 by itself. What only a kernel could see or use is then not
  /// compared, because each back end keeps it in its own way.
  bool of_program = false;

  /// Covers all that `difference` compares.
  Checksum checksum() const;

  void serialize(auto& archive) {
    archive(raw(regs), raw(special), vector, xcr0, raw(events), raw(debug), msrs);
    since(2, archive, of_program);
  }
};

inline bool has_exception(const Events& events) {
  return events.exception.injected != 0 || events.exception.pending != 0;
}

/// The registers without the resume flag, which depends on how the processor was stopped.
Registers comparable(Registers regs);

/// Names the first register that differs, or returns "" if none does.
/// Registers alone are compared without IOPL, which some back ends clear as a program runs.
std::string difference(const Registers& a, const Registers& b);
std::string difference(const CpuState& a, const CpuState& b);

}  // namespace twinvm::cpu
