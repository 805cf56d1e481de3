#pragma once

#include "engine/replica/platform.h"
#include "platforms/pc/installation.h"
#include "platforms/pc/loader/clock_stubs.h"

namespace twinvm::pc {

/// Lets Linux read the TSC for a while without an exit. The readings go up by one from the last
/// real one, so the kernel's time moves in steps, and never back.
class ClockLease {
 public:
  ClockLease(const Installed& kernel, GuestMemory& memory) : kernel_(kernel), memory_(memory) {}

  bool is_possible() const { return kernel_.landmarks.clock_cells && !suspended_; }
  void grant(std::uint64_t reading, Instant end);

  /// While nothing has to be repeated, the stubs go straight to their traps.
  void suspend(bool suspended);

  /// No earlier reading was above this.
  std::uint64_t floor() const;

  // For the functions of a Platform that deal with a lease.
  Instant end() const { return is_live() ? end_ : kNever; }
  std::optional<std::uint32_t> uses(const cpu::Vcpu& vcpu) const;
  void limit(std::uint32_t uses);
  std::optional<LeaseGate> gate() const;
  bool step_back(cpu::Vcpu& vcpu, const cpu::Exit& exit) const;

  void serialize(auto& archive) { archive(first_, end_); }

 private:
  PhysicalAddress place() const {
    return kernel_.landmarks.physical(kernel_.landmarks.clock_cells.value());
  }
  ClockCells cells() const;
  void set(ClockCells cells);
  bool is_live() const { return cells().next < cells().limit; }
  bool is_in_stub(const cpu::Vcpu& vcpu) const;

  const Installed& kernel_;
  GuestMemory& memory_;
  bool suspended_ = false;
  std::uint64_t first_ = 0;
  Instant end_;
};

}  // namespace twinvm::pc
