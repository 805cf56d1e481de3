// What a Vcpu does only for a kernel. Its counter is in tsc.cpp.

#include <asm/processor-flags.h>

#include "backends/cpu/msr.h"
#include "backends/kvm/control.h"
#include "backends/kvm/vcpu.h"

namespace twinvm::kvm {

void Vcpu::divert_msrs() {
  kvm_enable_cap exits{.cap = KVM_CAP_X86_USER_SPACE_MSR, .args = {KVM_MSR_EXIT_REASON_FILTER}};
  TWINVM_IOCTL(machine_, KVM_ENABLE_CAP, &exits);

  std::vector<std::uint32_t> kept = system_.saved_msrs();
  kept.insert(kept.end(), {msr::kEfer, msr::kFsBase, msr::kGsBase});

  constexpr std::array<std::uint32_t, 2> kRangeStarts{0, 0xc000'0000};
  constexpr std::uint32_t kRangeSize = 0x2000;
  std::array<std::array<std::uint8_t, kRangeSize / 8>, kRangeStarts.size()> bitmaps{};
  kvm_msr_filter filter{.flags = KVM_MSR_FILTER_DEFAULT_DENY};
  for (std::size_t i = 0; i < kRangeStarts.size(); ++i) {
    for (const std::uint32_t index : kept) {
      const std::uint32_t bit = index - kRangeStarts[i];
      if (bit < kRangeSize) bitmaps[i][bit / 8] |= 1 << bit % 8;
    }
    filter.ranges[i] = {.flags = KVM_MSR_FILTER_READ | KVM_MSR_FILTER_WRITE,
                        .nmsrs = kRangeSize,
                        .base = kRangeStarts[i],
                        .bitmap = bitmaps[i].data()};
  }
  TWINVM_IOCTL(machine_, KVM_X86_SET_MSR_FILTER, &filter);
}

void Vcpu::interrupt(std::uint8_t vector) {
  kvm_interrupt request{.irq = vector};
  TWINVM_IOCTL(fd_, KVM_INTERRUPT, &request);
  TWINVM_IOCTL(fd_, KVM_GET_SREGS, &shared().s.regs.sregs);  // They list the queued interrupt.
}

void Vcpu::raise_nmi() { TWINVM_IOCTL(fd_, KVM_NMI, 0); }

void Vcpu::raise_exception(std::uint8_t vector) {
  settle();
  Events raised = events();
  raised.exception = {.injected = 1, .vector = vector};
  TWINVM_IOCTL(fd_, KVM_SET_VCPU_EVENTS, &raised);
}

void Vcpu::flush_tlb() {
  settle();
  SpecialRegisters toggled = special();
  toggled.cr4 ^= X86_CR4_PGE;
  TWINVM_IOCTL(fd_, KVM_SET_SREGS, &toggled);
  TWINVM_IOCTL(fd_, KVM_SET_SREGS, &special());
}

}  // namespace twinvm::kvm
