#pragma once

#include <array>
#include <string_view>

#include "kvm/abi.h"

namespace twinvm::kvm {

struct NamedRegister {
  std::string_view name;
  __u64 kvm_regs::*field;
};

/// The general registers by their number in an instruction, and then RIP and RFLAGS.
constexpr std::array<NamedRegister, 18> kRegisters{{
    {"rax", &kvm_regs::rax},
    {"rcx", &kvm_regs::rcx},
    {"rdx", &kvm_regs::rdx},
    {"rbx", &kvm_regs::rbx},
    {"rsp", &kvm_regs::rsp},
    {"rbp", &kvm_regs::rbp},
    {"rsi", &kvm_regs::rsi},
    {"rdi", &kvm_regs::rdi},
    {"r8", &kvm_regs::r8},
    {"r9", &kvm_regs::r9},
    {"r10", &kvm_regs::r10},
    {"r11", &kvm_regs::r11},
    {"r12", &kvm_regs::r12},
    {"r13", &kvm_regs::r13},
    {"r14", &kvm_regs::r14},
    {"r15", &kvm_regs::r15},
    {"rip", &kvm_regs::rip},
    {"rflags", &kvm_regs::rflags},
}};

constexpr unsigned kGeneralRegisters = 16;

}  // namespace twinvm::kvm
