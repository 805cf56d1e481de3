#pragma once

#include <asm/processor-flags.h>

#include <array>
#include <string_view>

#include "backends/cpu/registers.h"

namespace twinvm::inject {

struct ControlRegisterKind {
  std::string_view name;
  /// The bits that can be hit. Reserved ones hold no state, and those that choose the kind of
  /// paging cannot change alone: KVM refuses the result.
  std::uint64_t bits;
  /// Null for MXCSR, which is vector state.
  std::uint64_t& (*field)(cpu::SpecialRegisters&);
};

constexpr std::uint64_t kLowerHalf = (1ULL << 47) - 1;

constexpr std::array<ControlRegisterKind, 7> kControlRegisters{{
    {"cr0", X86_CR0_MP | X86_CR0_EM | X86_CR0_TS | X86_CR0_NE | X86_CR0_WP | X86_CR0_AM,
     [](cpu::SpecialRegisters& all) -> std::uint64_t& { return all.cr0; }},
    {"cr2", ~0ULL, [](cpu::SpecialRegisters& all) -> std::uint64_t& { return all.cr2; }},
    {"cr3", 0xf'ffff'f000, [](cpu::SpecialRegisters& all) -> std::uint64_t& { return all.cr3; }},
    {"cr4", X86_CR4_DE | X86_CR4_PSE | X86_CR4_PGE | X86_CR4_OSFXSR | X86_CR4_OSXMMEXCPT,
     [](cpu::SpecialRegisters& all) -> std::uint64_t& { return all.cr4; }},
    {"fs_base", kLowerHalf,
     [](cpu::SpecialRegisters& all) -> std::uint64_t& { return all.fs.base; }},
    {"gs_base", kLowerHalf,
     [](cpu::SpecialRegisters& all) -> std::uint64_t& { return all.gs.base; }},
    {"mxcsr", 0xffff, nullptr},
}};

}  // namespace twinvm::inject
