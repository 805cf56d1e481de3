#pragma once

#include "devices/time.h"
#include "world/world.h"

namespace twinvm::pc {

/// The guest's time: the World's monotonic clock less an origin. It never runs backwards.
class GuestClock {
 public:
  void start(World& world);

  /// Asks the World, which costs a record in the log.
  devices::GuestTime read(World& world);
  devices::GuestTime last_read() const { return last_; }

  devices::WallTime wall_time(devices::GuestTime time) const { return wall_origin_ + time; }
  devices::GuestTime guest_time(devices::WallTime time) const;
  Instant instant(devices::GuestTime time) const;

  void serialize(auto& archive) { archive(origin_, wall_origin_, last_); }

 private:
  Duration origin_{};
  devices::WallTime wall_origin_{};
  devices::GuestTime last_{};
};

}  // namespace twinvm::pc
