#pragma once

#include "engine/replica/runner.h"
#include "tools/gdb/inferior.h"
#include "tools/gdb/successors.h"
#include "tools/trace/soft_processor.h"

namespace twinvm::gdb {

using Ranges = std::vector<process::Range>;

/// Runs a replica with traps in its code. They are there only while the processor runs, so nothing
/// else in the monitor ever sees one.
class Trapper final : public Runner {
 public:
  /// Thrown out of `run`, with the processor about to execute a trapped instruction.
  struct Caught {};
  /// Likewise, where the state may be that of the target which is sought.
  struct NearTarget {};

  Trapper(Replica& replica, Inferior& inferior, cpu::Alarm& alarm, Disturbance& disturbance)
      : Runner(replica, Role::leader, alarm, disturbance), inferior_(inferior) {}

  /// Says where the running thread is to be caught: at `stops`, and for a `step` after its next
  /// instruction. It always gets past that instruction, which takes a step if it is a stop.
  void aim(const Addresses& stops, bool step);
  void disarm() {
    aim({}, false);
    watch({});
  }

  /// A program is also caught before each instruction that writes there. For that it runs on a
  /// SoftProcessor.
  void watch(Ranges ranges) { watched_ = std::move(ranges); }
  bool is_watching() const {
    return !watched_.empty() && !inferior_.booted() && inferior_.is_running();
  }
  /// While it is watching, it can do without a probe.
  void seek(const Target* target) { target_ = target; }
  /// The part of these ranges that the guest has just been caught about to write, or an empty one.
  process::Range hit(const Ranges& ranges) const;
  process::Range hit() const { return hit(watched_); }
  /// The guest has been put somewhere else.
  void forget_stop() { soft_stop_.reset(); }

  /// Whether the aim has come to be a step.
  bool stepping() const { return stepping_; }
  const Successors& ends_of_step() const { return successors_; }

  cpu::Exit run(Instant until) override;

  Inferior& inferior() const { return inferior_; }
  VirtualAddress rip() const { return VirtualAddress{replica().vcpu().regs().rip}; }

 private:
  cpu::Exit run_watched(Instant until);
  std::set<PhysicalAddress> places_of(const Addresses& addresses) const;

  Inferior& inferior_;
  x86::Decoder decoder_;
  Addresses stops_;
  Successors successors_;
  std::optional<PhysicalAddress> spared_;
  bool stepping_ = false;

  Ranges watched_;
  const Target* target_ = nullptr;
  std::optional<trace::SoftProcessor> soft_;
  std::optional<trace::Arrival> soft_stop_;  ///< If the guest has not moved since.
};

}  // namespace twinvm::gdb
