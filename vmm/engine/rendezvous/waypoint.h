#pragma once

#include "engine/rendezvous/target_finder.h"
#include "engine/replica/replica.h"

namespace twinvm {

/// A point that the leader has passed in a stretch that it has not finished. The follower may run
/// that far, and so stays close behind without the cost of a checkpoint.
///
/// It holds only a part of the state, so the follower may stop too early. That does no harm: no
/// step is confirmed there, and a waypoint is never logged.
class Waypoint {
 public:
  /// Of a replica that stands at `site`, after `time` in this stretch.
  Waypoint(Replica& replica, Site site, Duration time);

  const Target& target() const { return target_; }
  Duration leader_time() const { return leader_time_; }
  /// Those of its pages that a replica has otherwise.
  std::vector<WrongPage> wrong_pages(const GuestMemory& memory) const;

 private:
  /// A page that the registers lead to, directly or by a few pointers. An interpreter's registers
  /// are the same at each turn of a loop, but what it counts is seldom far from them.
  struct Landmark {
    VirtualAddress address;
    PageNumber number = 0;
    Bytes bytes;
  };

  Target target_;
  Duration leader_time_;
  std::vector<Landmark> landmarks_;
};

}  // namespace twinvm
