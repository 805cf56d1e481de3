#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "backends/cpu/alarm.h"
#include "backends/x86/decoder.h"
#include "engine/replica/replica.h"

namespace twinvm {

/// A lone replica counts as the leader, and a third is the witness.
enum class Role { leader, follower, witness };

constexpr std::string_view name_of(Role role) {
  return role == Role::leader ? "leader" : role == Role::follower ? "follower" : "witness";
}

/// Stands in for faulty hardware. The engine lends it the replica's thread and learns nothing.
class Disturbance {
 public:
  virtual ~Disturbance() = default;

  /// The guest is loaded and about to start.
  virtual void begin(Replica& leader) = 0;

  /// Gives the way to the checkpoint image's pages, for use on the follower's thread.
  virtual void expose(std::function<ByteSpan(PageNumber)> image) = 0;

  virtual Instant next_strike(Role role) = 0;

  /// Does whatever is due. `cpu` is stopped, and no platform call is in progress.
  virtual void strike(Role role, Replica& replica, unsigned cpu) = 0;

  /// Whether the replica's core burns its time and gets nowhere.
  virtual bool stalled(Role /*role*/) const { return false; }

  /// Runs the processor whose turn it is. The alarm is set for `until`.
  virtual cpu::Exit run(Role /*role*/, Replica& replica, Instant /*until*/) {
    return replica.vcpu().run();
  }
  /// A Runner is about to go on after an exit. Unlike a time, that point can be repeated.
  virtual void after_exit(Role /*role*/, Replica& /*replica*/) {}
};

/// Sound hardware.
class NoDisturbance : public Disturbance {
 public:
  void begin(Replica& /*leader*/) override {}
  void expose(std::function<ByteSpan(PageNumber)> /*image*/) override {}
  Instant next_strike(Role /*role*/) override { return kNever; }
  void strike(Role /*role*/, Replica& /*replica*/, unsigned /*cpu*/) override {}
};

/// Runs a replica's processors in turn on the calling thread, whose alarm it is given.
class Runner {
 public:
  Runner(Replica& replica, Role role, cpu::Alarm& alarm, Disturbance& disturbance)
      : replica_(replica), role_(role), alarm_(alarm), disturbance_(disturbance) {}
  virtual ~Runner() = default;

  /// Runs to the next exit. Kicked comes at `until` at the latest, and may come sooner.
  virtual cpu::Exit run(Instant until) {
    if (std::exchange(exited_, false)) disturbance_.after_exit(role_, replica_);
    alarm_.set(std::min(until, disturb()));
    before_running();
    if (disturbance_.stalled(role_)) return stall(until);
    cpu::Exit exit = disturbance_.run(role_, replica_, until);
    exited_ = !kicked(exit);
    return exit;
  }

  /// Lets faults happen. Returns when that must next be called, even if the replica is idle.
  Instant disturb() {
    if (disturbance_.next_strike(role_) <= Clock::now()) {
      disturbance_.strike(role_, replica_, replica_.turn().value_or(0));
    }
    return disturbance_.next_strike(role_);
  }

  Replica& replica() const { return replica_; }
  Role role() const { return role_; }

  x86::Decoder decoder;

 private:
  virtual void before_running() {}

  static cpu::Exit stall(Instant until) {
    until = std::min(until, Clock::now() + 5ms);
    while (Clock::now() < until) __builtin_ia32_pause();
    return cpu::Kicked{};
  }

  Replica& replica_;
  Role role_;
  cpu::Alarm& alarm_;
  Disturbance& disturbance_;
  bool exited_ = false;
};

}  // namespace twinvm
