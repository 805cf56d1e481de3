#include "platforms/pc/fault_hook.h"

#include <asm/processor-flags.h>

#include "backends/x86/decoder.h"
#include "backends/x86/exceptions.h"
#include "platforms/pc/displaced.h"
#include "platforms/pc/processor.h"

namespace twinvm::pc {
namespace {

using x86::Unstable;
using x86::exception::Frame;
using x86::exception::Gate;

constexpr std::uint8_t kHalt = 0xf4, kOutImmediate = 0xe6, kTwoByteOpcode = 0x0f;
constexpr std::uint16_t kPrivilegeBits = 3, kLocalTableBit = 4;

template <Plain T>
std::optional<T> read(const VirtualMemory& view, std::uint64_t address) {
  const Bytes bytes = view.read(VirtualAddress{address}, sizeof(T));
  return bytes.size() == sizeof(T) ? std::optional{load<T>(bytes)} : std::nullopt;
}

std::optional<VirtualAddress> find_handler(const VirtualMemory& view,
                                           const cpu::DescriptorTable& idt) {
  constexpr std::size_t kOffset = x86::exception::kGeneralProtection * sizeof(Gate);
  if (!fits(kOffset, sizeof(Gate), idt.limit + 1)) return std::nullopt;
  const auto gate = read<Gate>(view, idt.base + kOffset);
  if (!gate || gate->present == 0) return std::nullopt;
  return gate->target();
}

std::optional<cpu::Segment> find_segment(const VirtualMemory& view,
                                         const cpu::SpecialRegisters& special,
                                         std::uint16_t selector) {
  const std::uint64_t table =
      (selector & kLocalTableBit) != 0 ? special.ldt.base : special.gdt.base;
  const auto descriptor =
      read<std::uint64_t>(view, table + (selector & ~(kLocalTableBit | kPrivilegeBits)));
  return descriptor ? std::optional{segment_of(selector, *descriptor)} : std::nullopt;
}

/// The instruction at the start of `code`, if it faults only because of the monitor.
std::optional<x86::UnstableInstruction> intercepted(ByteView code) {
  if (code.size() > x86::kTrapOutSize && code[0] == kOutImmediate) {
    const auto kind = x86::trap_at_port(code[1]);
    if (!kind || *kind == Unstable::write_cr4) return std::nullopt;
    return x86::decode_trap(*kind, code[x86::kTrapOutSize]);
  }
  const auto found = x86::decode_unstable(code);
  const bool reads_tsc =
      found && (found->kind == Unstable::rdtsc || found->kind == Unstable::rdtscp);
  return reads_tsc ? found : std::nullopt;
}

/// A fault in user mode that may be of the monitor's making.
struct UserFault {
  Frame frame;
  cpu::Segment code_segment;
  cpu::Segment stack_segment;
  Bytes code;

  /// Whether another processor has unmapped the instruction since. Running it again brings it back.
  bool code_is_gone() const { return code.empty() || code == Bytes{kTwoByteOpcode}; }

  /// Does what IRET would.
  void resume(cpu::Vcpu& vcpu, std::size_t skipped) const {
    vcpu.edit_special().cs = code_segment;
    vcpu.edit_special().ss = stack_segment;
    cpu::Registers& regs = vcpu.edit_regs();
    regs.rip = frame.rip + skipped;
    regs.rflags = frame.rflags & ~X86_EFLAGS_RF;
    regs.rsp = frame.rsp;
  }
};

std::optional<UserFault> find_user_fault(const VirtualMemory& view, const cpu::Vcpu& vcpu) {
  const auto frame = read<Frame>(view, vcpu.regs().rsp);
  if (!frame || frame->code != 0 || (frame->cs & kPrivilegeBits) == 0) return std::nullopt;
  const auto code = find_segment(view, vcpu.special(), frame->cs);
  const auto stack = find_segment(view, vcpu.special(), frame->ss);
  if (!code || !stack) return std::nullopt;
  const VirtualAddress address{frame->rip + (code->l != 0 ? 0 : code->base)};
  return UserFault{*frame, *code, *stack, view.read(address, x86::kLongestInstruction)};
}

VirtualAddress last_byte_run(const cpu::Vcpu& vcpu) { return VirtualAddress{vcpu.regs().rip - 1}; }

void enter_handler(cpu::Vcpu& vcpu, GuestMemory& memory, ByteView original) {
  cpu::Registers& regs = vcpu.edit_regs();
  regs.rip = last_byte_run(vcpu).value;
  const Effect effect = effect_of(original, regs).value();
  regs = effect.regs;

  // The processor has aligned the stack, so the value lies in one page.
  const auto top = VirtualMemory{memory, vcpu.special()}.translate(VirtualAddress{regs.rsp});
  if (effect.pushed && top && memory.contains(*top, sizeof *effect.pushed)) {
    store(memory.edit(*top, sizeof *effect.pushed), 0, *effect.pushed);
  }
}

}  // namespace

void FaultHook::maintain(cpu::Vcpu& vcpu, GuestMemory& memory) {
  const cpu::SpecialRegisters& special = vcpu.special();
  if ((special.efer & kLongModeActive) == 0) return;
  const VirtualMemory view{memory, special};
  const auto handler = find_handler(view, special.idt);
  if (handler && hook(*handler, view, memory) && (special.cr4 & X86_CR4_TSD) == 0 &&
      vcpu.settle()) {
    vcpu.edit_special().cr4 |= X86_CR4_TSD;
  }
}

bool FaultHook::hook(VirtualAddress handler, const VirtualMemory& view, GuestMemory& memory) {
  const auto first = view.translate(handler);
  if (!first) return false;
  if (memory.view(*first, 1)[0] == kHalt) return originals_.contains(handler);

  const auto code = read<Original>(view, handler.value);
  if (!code || !effect_of(*code, {}) || originals_.size() == kMostHandlers) return false;
  originals_[handler] = *code;
  memory.edit(*first, 1)[0] = kHalt;
  return true;
}

bool FaultHook::caught(const cpu::Vcpu& vcpu) const {
  return originals_.contains(last_byte_run(vcpu));
}

std::optional<x86::UnstableInstruction> FaultHook::serve(cpu::Vcpu& vcpu,
                                                         GuestMemory& memory) const {
  const auto fault = find_user_fault(VirtualMemory{memory, vcpu.special()}, vcpu);
  const auto instruction = fault ? intercepted(fault->code) : std::nullopt;
  if (fault && (instruction || fault->code_is_gone())) {
    fault->resume(vcpu, instruction ? instruction->size : 0);
  } else {
    enter_handler(vcpu, memory, originals_.at(last_byte_run(vcpu)));
  }
  return instruction;
}

}  // namespace twinvm::pc
