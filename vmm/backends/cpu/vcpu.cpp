#include "backends/cpu/vcpu.h"

#include <asm/processor-flags.h>

namespace twinvm::cpu {

bool Vcpu::interrupts_enabled() const { return (regs().rflags & X86_EFLAGS_IF) != 0; }

bool Vcpu::interruptible() {
  if (!settle() || !interrupts_enabled()) return false;
  const Events now = events();
  return now.interrupt.shadow == 0 && now.interrupt.injected == 0 && !has_exception(now) &&
         now.nmi.injected == 0;
}

}  // namespace twinvm::cpu
