#pragma once

#include <map>

#include "base/ration.h"
#include "devices/time.h"
#include "devices/virtio/queue.h"
#include "world/world.h"

namespace twinvm::pc {

/// The DMA faults on their way to the World. Each report is a record in the log, so in a storm they
/// are counted here and go out together.
class FaultQueue {
 public:
  void add(std::size_t device, const devices::virtio::DmaFaults& faults) {
    if (faults.count != 0) waiting_[device].add(faults);
  }

  void flush(World& world, devices::GuestTime now) {
    if (waiting_.empty() || !ration_.take(now)) return;
    for (const auto& [device, faults] : std::exchange(waiting_, {})) {
      world.call({.op = Op::alert,
                  .args = {static_cast<std::int64_t>(Alert::dma_fault), device,
                           static_cast<std::int64_t>(faults.count),
                           static_cast<std::int64_t>(faults.last.value)}});
    }
  }

  devices::GuestTime deadline() const {
    return waiting_.empty() ? devices::kNoDeadline : std::max(ration_.next(), Duration::zero());
  }

  void serialize(auto& archive) { archive(waiting_, ration_); }

 private:
  std::map<std::uint8_t, devices::virtio::DmaFaults> waiting_;
  Ration ration_{200ms, 10};
};

}  // namespace twinvm::pc
