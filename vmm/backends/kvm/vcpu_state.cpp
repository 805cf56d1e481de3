// The parts of a Vcpu's state that take an ioctl each, and the whole of it.

#include <cassert>

#include "backends/cpu/msr.h"
#include "backends/kvm/control.h"
#include "backends/kvm/list.h"
#include "backends/kvm/vcpu.h"

namespace twinvm::kvm {
namespace {

using MsrValues = decltype(CpuState::msrs);

/// KVM stops at the first register that it does not accept, and returns how far it got.
void transfer_msrs(const Fd& vcpu, unsigned long request, const char* name, MsrValues& values) {
  List<kvm_msrs, kvm_msr_entry> list(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    list.entries()[i] = {.index = values[i].first, .data = values[i].second};
  }
  const auto done = static_cast<std::size_t>(control(vcpu, request, name, list.header()));
  if (done < values.size()) fail("{}: register {:#x} was refused", name, values[done].first);
  for (std::size_t i = 0; i < values.size(); ++i) values[i].second = list.entries()[i].data;
}

MsrValues get_msrs(const Fd& vcpu, std::span<const std::uint32_t> indices) {
  MsrValues values;
  for (const std::uint32_t index : indices) values.emplace_back(index, 0);
  transfer_msrs(vcpu, KVM_GET_MSRS, "KVM_GET_MSRS", values);
  return values;
}

void set_msrs(const Fd& vcpu, MsrValues values) {
  transfer_msrs(vcpu, KVM_SET_MSRS, "KVM_SET_MSRS", values);
}

/// AMD's SYSENTER registers have 32 bits. KVM sets no more, but an emulated processor keeps and
/// reports all that the guest wrote, so a restored replica would differ from the original.
void trim_sysenter(const Cpuid& cpuid, MsrValues& values) {
  if (!cpuid.is_amd()) return;
  for (auto& [index, value] : values) {
    if (index == msr::kSysenterEsp || index == msr::kSysenterEip)
      value = static_cast<std::uint32_t>(value);
  }
}

}  // namespace

VectorState Vcpu::vector_state() const {
  kvm_xsave area{};
  TWINVM_IOCTL(fd_, KVM_GET_XSAVE, &area);
  return system_.xsave_layout().unpack(bytes_of(area.region));
}

void Vcpu::set_vector_state(const VectorState& state) {
  kvm_xsave area{};
  copy_bytes(system_.xsave_layout().pack(state), writable_bytes_of(area.region));
  TWINVM_IOCTL(fd_, KVM_SET_XSAVE, &area);
}

void Vcpu::set_xcr0(std::uint64_t components) {
  kvm_xcrs registers{.nr_xcrs = 1, .xcrs = {{.xcr = 0, .value = components}}};
  TWINVM_IOCTL(fd_, KVM_SET_XCRS, &registers);
}

Events Vcpu::events() const {
  Events pending{};
  TWINVM_IOCTL(fd_, KVM_GET_VCPU_EVENTS, &pending);
  return pending;
}

void Vcpu::set_msr(std::uint32_t index, std::uint64_t value) { set_msrs(fd_, {{index, value}}); }

CpuState Vcpu::save() {
  [[maybe_unused]] const bool settled = settle();
  assert(settled);
  CpuState state{.regs = regs(),
                 .special = special(),
                 .vector = vector_state(),
                 .msrs = get_msrs(fd_, system_.saved_msrs()),
                 .of_program = system_.cpuid().for_program};
  trim_sysenter(system_.cpuid(), state.msrs);
  kvm_xcrs control_registers{};
  TWINVM_IOCTL(fd_, KVM_GET_XCRS, &control_registers);
  state.xcr0 = control_registers.xcrs[0].value;
  state.events = events();
  TWINVM_IOCTL(fd_, KVM_GET_DEBUGREGS, &state.debug);
  return state;
}

void Vcpu::restore(const CpuState& state) {
  abandon();
  // Special registers decide which MSR values are legal, and setting the general registers drops a
  // pending exception. Hence the order.
  TWINVM_IOCTL(fd_, KVM_SET_SREGS, &state.special);
  set_xcr0(state.xcr0);
  set_vector_state(state.vector);
  set_msrs(fd_, state.msrs);
  TWINVM_IOCTL(fd_, KVM_SET_DEBUGREGS, &state.debug);
  TWINVM_IOCTL(fd_, KVM_SET_REGS, &state.regs);
  TWINVM_IOCTL(fd_, KVM_SET_VCPU_EVENTS, &state.events);
  fetch_registers();
}

}  // namespace twinvm::kvm
