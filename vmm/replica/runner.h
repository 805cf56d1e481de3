#pragma once

#include <functional>
#include <string_view>

#include "kvm/alarm.h"
#include "replica/replica.h"

namespace twinvm {

/// A lone replica counts as the leader.
enum class Role { leader, follower };

constexpr std::string_view name_of(Role role) {
  return role == Role::leader ? "leader" : "follower";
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
};

/// Runs a replica's processors in turn on the calling thread, whose alarm it is given.
class Runner {
 public:
  Runner(Replica& replica, Role role, kvm::Alarm& alarm, Disturbance& disturbance)
      : replica_(replica), role_(role), alarm_(alarm), disturbance_(disturbance) {}

  /// Runs to the next exit. Kicked comes at `until` at the latest, and may come sooner.
  kvm::Exit run(Instant until) {
    alarm_.set(std::min(until, disturb()));
    return replica_.vcpu().run();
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

 private:
  Replica& replica_;
  Role role_;
  kvm::Alarm& alarm_;
  Disturbance& disturbance_;
};

}  // namespace twinvm
