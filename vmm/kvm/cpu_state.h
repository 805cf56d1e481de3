#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/raw.h"
#include "kvm/abi.h"

namespace twinvm::kvm {

/// The x87, SSE and AVX registers in XSAVE's standard layout. A component that is not in use holds
/// its initial values.
struct VectorState {
  static constexpr std::size_t kRegisters = 16;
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

  static constexpr std::uint64_t kX87 = 1, kSse = 2, kAvx = 4;  // The bits of `in_use`.

  void serialize(auto& archive) { archive(raw(*this)); }
};
static_assert(sizeof(VectorState) == 832);

/// Everything about one processor that a guest can observe.
struct CpuState {
  kvm_regs regs{};
  kvm_sregs special{};
  VectorState vector;
  std::uint64_t xcr0 = 0;
  kvm_vcpu_events events{};
  kvm_debugregs debug{};
  std::vector<std::pair<std::uint32_t, std::uint64_t>> msrs;

  /// Covers all that `difference` compares.
  Checksum checksum() const;

  void serialize(auto& archive) {
    archive(raw(regs), raw(special), vector, xcr0, raw(events), raw(debug), msrs);
  }
};

/// The registers without the resume flag, which depends on how the processor was stopped.
kvm_regs comparable(kvm_regs regs);

/// Names the first register that differs, or returns "" if none does.
std::string difference(const kvm_regs& a, const kvm_regs& b);
std::string difference(const CpuState& a, const CpuState& b);

}  // namespace twinvm::kvm
