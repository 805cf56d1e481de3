#include "backends/direct/context.h"

#include <asm/processor-flags.h>

namespace twinvm::direct {
namespace {

using cpu::kInSignalContext;
using cpu::Registers;
using cpu::VectorState;

constexpr std::size_t kInUse = offsetof(VectorState, in_use);

/// From an address in the process to the end of the desk's stack.
ByteSpan stack_from(const Stub& stub, Desk& desk, std::uint64_t address) {
  return ByteSpan{desk.signal_stack}.subspan(address - stub.address_of(desk.signal_stack));
}

}  // namespace

Context::Context(const Stub& stub, Desk& desk)
    : desk_(desk),
      address_(desk.context),
      frame_(*reinterpret_cast<Frame*>(stack_from(stub, desk, address_).data())),
      first_frame_(frame_),
      area_(stack_from(stub, desk, reinterpret_cast<std::uintptr_t>(frame_.machine.fpregs))),
      first_area_(copy_of(area_)) {}

Stop Context::read(Registers& regs, cpu::SpecialRegisters& special) const {
  const gregset_t& saved = frame_.machine.gregs;
  for (std::size_t i = 0; i < kInSignalContext.size(); ++i) regs.*kInSignalContext[i] = saved[i];
  special.fs.base = desk_.fs_base;
  special.gs.base = desk_.gs_base;
  const auto code_segment = [](const Frame& frame) {
    return static_cast<std::uint16_t>(frame.machine.gregs[REG_CSGSFS]);
  };
  return {frame_.signal, static_cast<std::uint8_t>(saved[REG_TRAPNO]),
          static_cast<std::uint32_t>(saved[REG_ERR]),
          VirtualAddress{static_cast<std::uint64_t>(saved[REG_CR2])},
          code_segment(frame_) == code_segment(first_frame_)};
}

void Context::write(const Registers& regs, const cpu::SpecialRegisters& special) {
  frame_ = first_frame_;
  for (std::size_t i = 0; i < kInSignalContext.size(); ++i) {
    frame_.machine.gregs[i] = static_cast<greg_t>(regs.*kInSignalContext[i]);
  }
  desk_.context = address_;
  desk_.fs_base = special.fs.base;
  desk_.gs_base = special.gs.base;
  desk_.flags = regs.rflags & (X86_EFLAGS_ID | X86_EFLAGS_NT);
}

VectorState Context::vector_state(const cpu::XsaveLayout& layout) const {
  VectorState state = layout.unpack(area_);
  state.reserved = {};  // Linux describes the area there.
  return state;
}

void Context::set_vector_state(const cpu::XsaveLayout& layout, const VectorState& state) {
  constexpr std::uint64_t kProtectionKeys = 1 << 9;
  const Bytes packed = layout.pack(state);
  copy_bytes(first_area_, area_);
  copy_bytes(ByteView{packed}.first(offsetof(VectorState, reserved)), area_);
  store(area_, kInUse,
        load<std::uint64_t>(packed, kInUse) | (components_in_use() & kProtectionKeys));
  for (const auto& each : layout.components()) {
    copy_bytes(ByteView{packed}.subspan(each.in_area, each.size), area_.subspan(each.in_area));
  }
}

std::uint64_t Context::components_in_use() const { return load<std::uint64_t>(area_, kInUse); }

}  // namespace twinvm::direct
