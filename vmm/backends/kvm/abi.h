#pragma once

// The only way to <linux/kvm.h>. In C++, Debian 12's __DECLARE_FLEX_ARRAY adds a byte to some
// structures. That changes their ioctl numbers, and KVM answers EINVAL.

#include <linux/stddef.h>
#undef __DECLARE_FLEX_ARRAY
#define __DECLARE_FLEX_ARRAY(type, name) type name[0]  // NOLINT
#include <linux/kvm.h>

static_assert(sizeof(kvm_cpuid2) == 8 && sizeof(kvm_msrs) == 8 && sizeof(kvm_msr_list) == 4);

#include "backends/cpu/cpuid.h"
#include "backends/cpu/registers.h"

namespace twinvm::kvm {

using namespace cpu;

// These go to KVM and come from it as they are.
static_assert(sizeof(Registers) == sizeof(kvm_regs) &&
              sizeof(SpecialRegisters) == sizeof(kvm_sregs) &&
              sizeof(DebugRegisters) == sizeof(kvm_debugregs) &&
              sizeof(Events) == sizeof(kvm_vcpu_events) &&
              sizeof(CpuidEntry) == sizeof(kvm_cpuid_entry2));

}  // namespace twinvm::kvm
