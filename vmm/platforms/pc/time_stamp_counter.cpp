#include "platforms/pc/time_stamp_counter.h"

#include <x86intrin.h>

#include "engine/replica/virtual_memory.h"

namespace twinvm::pc {
namespace {

using Opcode = std::uint16_t;

constexpr Opcode kRdtscOpcode = 0x310f;
constexpr std::size_t kCacheLine = 64;

Opcode rdtsc_trap() { return load<Opcode>(x86::encode_trap({x86::Unstable::rdtsc})); }

/// In one store, as other processors may be running the code.
bool replace_opcode(GuestMemory& memory, PhysicalAddress address, Opcode from, Opcode to) {
  const ByteView old = memory.view(address, sizeof from);
  if (old.empty() || load<Opcode>(old) != from) return false;
  store(memory.edit(address, sizeof to), 0, to);
  return true;
}

}  // namespace

std::uint64_t TimeStampCounter::ticks(devices::GuestTime time) const {
  const std::uint64_t rate = kilohertz_;
  return time / 1ms * rate + (time % 1ms).count() * rate / Duration{1ms}.count();
}

std::uint64_t TimeStampCounter::read(devices::GuestTime now) const {
  return host_offset_ ? __rdtsc() + *host_offset_ : ticks(now) + bias_;
}

void TimeStampCounter::go_native(devices::GuestTime now) {
  if (!landmarks_.lasting_code || hardware_.vcpu(0).kernel().tsc_kilohertz() != kilohertz_) return;
  host_offset_ = read(now) - __rdtsc();
  for (cpu::Vcpu* vcpu : hardware_.cpus()) vcpu->kernel().set_tsc_offset(*host_offset_);
}

void TimeStampCounter::go_emulated(devices::GuestTime now) {
  bias_ = read(now) - ticks(now);
  host_offset_.reset();
  for (const PhysicalAddress address : std::exchange(lifted_, {})) {
    replace_opcode(hardware_.memory, address, kRdtscOpcode, rdtsc_trap());
  }
}

void TimeStampCounter::lift_trap(unsigned cpu) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if (!host_offset_ || !vcpu.settle()) return;
  const VirtualAddress site{vcpu.regs().rip - sizeof(Opcode)};
  if (!landmarks_.lasting_code->contains(site) || site.value % kCacheLine == kCacheLine - 1) return;
  const auto address = VirtualMemory{hardware_.memory, vcpu.special()}.translate(site);
  if (address && replace_opcode(hardware_.memory, *address, rdtsc_trap(), kRdtscOpcode)) {
    lifted_.push_back(*address);
  }
}

}  // namespace twinvm::pc
