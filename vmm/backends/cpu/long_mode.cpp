#include "backends/cpu/long_mode.h"

#include <asm/processor-flags.h>

namespace twinvm::cpu {

void enter_long_mode(Vcpu& vcpu, std::uint8_t ring, PhysicalAddress page_tables) {
  constexpr std::uint64_t kLongModeEnabledAndActive = 0x500;
  constexpr std::uint8_t kCodeType = 0xb;
  constexpr std::uint8_t kDataType = 0x3;
  const auto flat = [&](int index, std::uint8_t type) {
    return Segment{.limit = ~0U,
                   .selector = static_cast<std::uint16_t>(index * 8 + ring),
                   .type = type,
                   .present = 1,
                   .dpl = ring,
                   .s = 1,
                   .l = type == kCodeType,
                   .g = 1};
  };
  SpecialRegisters& special = vcpu.edit_special();
  special.cs = flat(ring == 0 ? 2 : 6, kCodeType);  // Where Linux has them.
  special.ss = flat(ring == 0 ? 3 : 5, kDataType);
  special.cr0 = X86_CR0_PE | X86_CR0_MP | X86_CR0_ET | X86_CR0_NE | X86_CR0_WP | X86_CR0_PG;
  special.cr3 = page_tables.value;
  special.cr4 = X86_CR4_PAE | X86_CR4_OSFXSR;
  special.efer = kLongModeEnabledAndActive;
}

}  // namespace twinvm::cpu
