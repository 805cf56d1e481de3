#pragma once

#include "engine/replica/runner.h"
#include "tools/gdb/inferior.h"
#include "tools/gdb/successors.h"

namespace twinvm::gdb {

/// Runs a replica with traps in its code. They are there only while the processor runs, so nothing
/// else in the monitor ever sees one.
class Trapper final : public Runner {
 public:
  /// Thrown out of `run`, with the processor about to execute a trapped instruction.
  struct Caught {};

  Trapper(Replica& replica, Inferior& inferior, cpu::Alarm& alarm, Disturbance& disturbance)
      : Runner(replica, Role::leader, alarm, disturbance), inferior_(inferior) {}

  /// Says where the running thread is to be caught: at `stops`, and for a `step` after its next
  /// instruction. It always gets past that instruction, which takes a step if it is a stop.
  void aim(const Addresses& stops, bool step);
  void disarm() { aim({}, false); }

  /// Whether the aim has come to be a step.
  bool stepping() const { return stepping_; }
  const Successors& ends_of_step() const { return successors_; }

  cpu::Exit run(Instant until) override;

  Inferior& inferior() const { return inferior_; }
  VirtualAddress rip() const { return VirtualAddress{replica().vcpu().regs().rip}; }

 private:
  std::set<PhysicalAddress> places_of(const Addresses& addresses) const;

  Inferior& inferior_;
  x86::Decoder decoder_;
  Addresses stops_;
  Successors successors_;
  std::optional<PhysicalAddress> spared_;
  bool stepping_ = false;
};

}  // namespace twinvm::gdb
