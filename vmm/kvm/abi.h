#pragma once

// The only way to <linux/kvm.h>. In C++, Debian 12's __DECLARE_FLEX_ARRAY adds a byte to some
// structures. That changes their ioctl numbers, and KVM answers EINVAL.

#include <linux/stddef.h>
#undef __DECLARE_FLEX_ARRAY
#define __DECLARE_FLEX_ARRAY(type, name) type name[0]  // NOLINT
#include <linux/kvm.h>

static_assert(sizeof(kvm_cpuid2) == 8 && sizeof(kvm_msrs) == 8 && sizeof(kvm_msr_list) == 4);
