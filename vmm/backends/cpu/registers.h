#pragma once

// The registers of an x86-64 processor. These structures are stored as their bytes, so their layout
// is part of the format.

#include <array>
#include <cstdint>
#include <string_view>

namespace twinvm::cpu {

struct Registers {
  std::uint64_t rax, rbx, rcx, rdx, rsi, rdi, rsp, rbp;
  std::uint64_t r8, r9, r10, r11, r12, r13, r14, r15;
  std::uint64_t rip, rflags;
};

/// A segment register, with what the processor has cached of its descriptor.
struct Segment {
  std::uint64_t base;
  std::uint32_t limit;
  std::uint16_t selector;
  std::uint8_t type, present, dpl, db, s, l, g, avl, unusable, padding;
};

struct DescriptorTable {
  std::uint64_t base;
  std::uint16_t limit;
  std::array<std::uint16_t, 3> padding;
};

struct SpecialRegisters {
  Segment cs, ds, es, fs, gs, ss, tr, ldt;
  DescriptorTable gdt, idt;
  std::uint64_t cr0, cr2, cr3, cr4, cr8, efer, apic_base;
  std::array<std::uint64_t, 4> interrupt_bitmap;
};

struct DebugRegisters {
  std::array<std::uint64_t, 4> addresses;
  std::uint64_t dr6, dr7;
  std::array<std::uint64_t, 10> reserved;
};

/// What a processor has accepted and not yet delivered, and what holds that up.
struct Events {
  struct Exception {
    std::uint8_t injected, vector, has_error_code, pending;
    std::uint32_t error_code;
  };
  struct Interrupt {
    std::uint8_t injected, vector, soft, shadow;
  };
  struct Nmi {
    std::uint8_t injected, pending, masked, padding;
  };

  Exception exception;
  Interrupt interrupt;
  Nmi nmi;
  std::array<std::uint64_t, 6> rest;  ///< The back end's own.
};

struct NamedRegister {
  std::string_view name;
  std::uint64_t Registers::*field;
};

/// The general registers by their number in an instruction, and then RIP and RFLAGS.
constexpr std::array<NamedRegister, 18> kRegisters{{
    {"rax", &Registers::rax},
    {"rcx", &Registers::rcx},
    {"rdx", &Registers::rdx},
    {"rbx", &Registers::rbx},
    {"rsp", &Registers::rsp},
    {"rbp", &Registers::rbp},
    {"rsi", &Registers::rsi},
    {"rdi", &Registers::rdi},
    {"r8", &Registers::r8},
    {"r9", &Registers::r9},
    {"r10", &Registers::r10},
    {"r11", &Registers::r11},
    {"r12", &Registers::r12},
    {"r13", &Registers::r13},
    {"r14", &Registers::r14},
    {"r15", &Registers::r15},
    {"rip", &Registers::rip},
    {"rflags", &Registers::rflags},
}};

constexpr unsigned kGeneralRegisters = 16;

/// The same in the order of a signal's context on Linux, from REG_R8 to REG_EFL.
inline constexpr std::array kInSignalContext{
    &Registers::r8,  &Registers::r9,  &Registers::r10,   &Registers::r11, &Registers::r12,
    &Registers::r13, &Registers::r14, &Registers::r15,   &Registers::rdi, &Registers::rsi,
    &Registers::rbp, &Registers::rbx, &Registers::rdx,   &Registers::rax, &Registers::rcx,
    &Registers::rsp, &Registers::rip, &Registers::rflags};

}  // namespace twinvm::cpu
