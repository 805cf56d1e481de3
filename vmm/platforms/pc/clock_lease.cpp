#include "platforms/pc/clock_lease.h"

#include "backends/x86/unstable.h"

namespace twinvm::pc {
namespace {

/// A task that was stopped in the middle of a stub has read this, which is below no later limit.
constexpr ClockCells kSuspended{.next = UINT64_MAX};

}  // namespace

ClockCells ClockLease::cells() const {
  return is_possible() ? load<ClockCells>(memory_.view(place(), sizeof(ClockCells))) : kSuspended;
}

void ClockLease::set(ClockCells cells) {
  if (kernel_.landmarks.clock_cells) store(memory_.edit(place(), sizeof cells), 0, cells);
}

void ClockLease::grant(std::uint64_t reading, Instant end) {
  constexpr std::uint64_t kMostReadings = 4096;
  // Linux takes the low bits for random ones, such as the offset of its stack in a system call.
  constexpr std::uint64_t kBlur = 1024;
  first_ = std::max(reading + checksum(bytes_of(reading), kernel_.secret) % kBlur, floor());
  end_ = end;
  set({first_, first_ + kMostReadings});
}

void ClockLease::suspend(bool suspended) {
  if (suspended) set(kSuspended);
  suspended_ = suspended;
}

std::uint64_t ClockLease::floor() const { return cells().limit == 0 ? 0 : cells().next; }

bool ClockLease::is_in_stub(const cpu::Vcpu& vcpu) const {
  return kernel_.landmarks.clock_stubs.contains(VirtualAddress{vcpu.regs().rip});
}

std::optional<std::uint32_t> ClockLease::uses(const cpu::Vcpu& vcpu) const {
  return is_in_stub(vcpu) ? std::nullopt : std::optional<std::uint32_t>{cells().next - first_};
}

void ClockLease::limit(std::uint32_t uses) {
  if (is_live()) set({cells().next, std::min(cells().limit, first_ + uses)});
}

std::optional<LeaseGate> ClockLease::gate() const {
  if (!is_live()) return std::nullopt;
  return LeaseGate{place() + offsetof(ClockCells, limit), cells().limit - 1};
}

bool ClockLease::step_back(cpu::Vcpu& vcpu, const cpu::Exit& exit) const {
  const auto* access = std::get_if<cpu::PortAccess>(&exit);
  if (access == nullptr || access->port != x86::kFirstTrapPort || !is_in_stub(vcpu) ||
      !vcpu.settle())
    return false;
  vcpu.edit_regs().rip -= kClockStubToTrap;
  return true;
}

}  // namespace twinvm::pc
