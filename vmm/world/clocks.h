#pragma once

#include <array>
#include <atomic>

#include "base/clock.h"
#include "world/processor_time.h"
#include "world/request.h"

namespace twinvm::world {

/// The host's clocks as the guest reads them. Those that must never run backwards go on from where
/// they stood when a guest is resumed, whatever the host's own say by then.
class Clocks {
 public:
  /// The monotonic, raw and boot clocks, and the processor time.
  using Readings = std::array<Duration, 4>;

  /// Answers Op::clock, while so many replicas use processor time.
  Reply read(std::int64_t id, int replicas);

  Readings readings();
  void continue_from(const Readings& readings);

  /// The guest has had this reading from another host.
  void keep_ahead_of(std::int64_t id, Duration reading);

  /// When a time on the guest's monotonic clock comes on the host's. Any thread may ask.
  Instant own_time(Instant time) const;

 private:
  std::array<std::atomic<Duration>, std::tuple_size_v<Readings>> offsets_{};
  ProcessorTime processor_time_;
};

}  // namespace twinvm::world
